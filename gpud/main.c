// SPDX-License-Identifier: MIT
#include "gpud/driver.h"
#include "gpud/listener.h"
#include "gpud/worker.h"
#include "lib/log.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: tnr-gpud [--listen ADDRESS[:PORT]] [--insecure]\n"
	"Serves this host's NVIDIA GPUs to tnr_vgpu clients.\n"
	"\n"
	"  --listen ADDRESS[:PORT]  default 127.0.0.1:7468; port 0 picks a free one\n"
	"  --insecure               allow an address other than loopback\n";

static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int serve(const char *address, bool insecure)
{
	static struct tnr_machine machine;
	int socket = tnr_net_listen(address, !insecure);

	if (socket < 0 || tnr_driver_probe(&machine))
		return EXIT_FAILURE;
	if (!tnr_abi_find(machine.driver_version)) {
		tnr_log("driver %s is not supported; install one of branch %s, or a newer tnr-gpud",
			machine.driver_version, tnr_abi_branches());
		return EXIT_FAILURE;
	}
	raise_file_limit();
	tnr_loop_report_fallback();
	return tnr_listener_run(socket, &machine);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "insecure", no_argument, NULL, 'i' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	const char *address = "127.0.0.1";
	bool insecure = false;
	int option;

	tnr_log_init("tnr-gpud");
	if (argc == 4 && !strcmp(argv[1], "--worker"))
		tnr_worker_main((int)strtol(argv[2], NULL, 10),
				(int)strtol(argv[3], NULL, 10));

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'l':
			address = optarg;
			break;
		case 'i':
			insecure = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			fputs(usage, stderr);
			return EXIT_USAGE;
		}
	}
	if (optind < argc) {
		tnr_log("unexpected argument '%s'; see --help", argv[optind]);
		return EXIT_USAGE;
	}
	return serve(address, insecure);
}
