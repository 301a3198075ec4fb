// SPDX-License-Identifier: MIT
#include "gpud/driver/driver.h"
#include "gpud/listener/gpus.h"
#include "gpud/listener/listener.h"
#include "gpud/worker/worker.h"
#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/config/reader.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: tnr-gpud [OPTION...]\n"
	"Serves this host's NVIDIA GPUs to tnr_vgpu clients.\n"
	"\n"
	"  --config FILE            default " TNR_DEFAULT_CONFIG
	", if it exists\n"
	"  --check-config FILE      check FILE and its keys, print the settings, and exit\n"
	"  --listen ADDRESS[:PORT]  default 127.0.0.1:7468; port 0 picks a free one\n"
	"  --metrics ADDRESS:PORT   serve Prometheus metrics there\n"
	"  --insecure               without keys, allow an address other than loopback\n"
	"  --version                print the version, and exit\n"
	"\n"
	"SIGHUP reads the configuration again. SIGTERM waits for running processes,\n"
	"up to drain-time; a second one, or SIGINT, does not. SIGUSR2 ends gpud alone,\n"
	"and leaves them running for the next one.\n";

static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int probe(struct tnr_machine *machine)
{
	if (tnr_driver_probe(machine))
		return -1;
	if (tnr_abi_find(machine->driver_version))
		return 0;
	tnr_log("driver %s is not supported; install one of branch %s, or a newer tnr-gpud",
		machine->driver_version, tnr_abi_branches());
	return -1;
}

static void check_gpus(const struct tnr_settings *settings)
{
	const struct tnr_client_settings *clients = settings->clients.items;
	static struct tnr_machine machine;

	for (size_t i = 0; i < settings->clients.count; i++) {
		if (!clients[i].gpus.count)
			continue;
		if (!machine.gpu_count && tnr_driver_probe(&machine)) {
			tnr_log("so the values of gpus are not checked");
			break;
		}
		tnr_gpus_report_missing(&clients[i], &machine, NULL);
	}
	tnr_machine_clear(&machine);
}

/* Both of these take @settings over. */
static int serve(const struct tnr_options *options,
		 struct tnr_settings *settings)
{
	static struct tnr_machine machine;
	int socket =
		tnr_socket_obtain(settings->listen, !settings->clients.count &&
							    !options->insecure);

	if (socket < 0 || probe(&machine)) {
		tnr_settings_free(settings);
		return EXIT_FAILURE;
	}

	raise_file_limit();
	tnr_config_become_reader(options->config ?: TNR_DEFAULT_CONFIG);
	tnr_loop_report_fallback();
	return tnr_listener_run(socket, &machine,
				tnr_capacities_measure(&machine, socket),
				options, settings);
}

static int print_settings(struct tnr_settings *settings)
{
	check_gpus(settings);
	tnr_settings_print(settings, stdout);
	tnr_settings_free(settings);
	return tnr_finish_output(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", required_argument, NULL, 't' },
		{ "listen", required_argument, NULL, 'l' },
		{ "metrics", required_argument, NULL, 'm' },
		{ "insecure", no_argument, NULL, 'i' },
		{ "version", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	struct tnr_options options = { 0 };
	struct tnr_settings settings;
	bool only_check = false;
	int option;

	tnr_log_init("tnr-gpud");
	if (argc == 4 && !strcmp(argv[1], "--worker"))
		tnr_worker_main((int)strtol(argv[2], NULL, 10),
				(int)strtol(argv[3], NULL, 10));

	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		switch (option) {
		case 't':
		case 'c':
			only_check |= option == 't';
			options.config = optarg;
			break;
		case 'l':
			if (tnr_config_flag_clashes("listen", options.listen,
						    optarg))
				return EXIT_USAGE;
			options.listen = optarg;
			break;
		case 'm':
			options.metrics = optarg;
			break;
		case 'i':
			options.insecure = true;
			break;
		case 'v':
			puts("tnr-gpud " TNR_VERSION);
			return EXIT_SUCCESS;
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
	if (tnr_settings_read(&settings, &options))
		return EXIT_FAILURE;
	return only_check ? print_settings(&settings) :
			    serve(&options, &settings);
}
