// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <stdlib.h>

#include "forwarder/module/settings.h"
#include "lib/base/log.h"
#include "lib/base/version.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: tnr-forwarder [OPTION...]\n"
	"\n"
	"Gives this machine the NVIDIA GPUs of the host on which tnr-gpud runs.\n"
	"Needs root, and the module tnr_vgpu. Runs until SIGTERM or SIGINT.\n"
	"\n"
	"  --config FILE         in place of " TNR_CLIENT_CONFIG "\n"
	"  --check-config FILE   print the effective settings, and exit\n"
	"  --server HOST[:PORT]  where tnr-gpud listens; [ADDRESS]:PORT for IPv6\n"
	"  --key-file FILE       this client's key; '' for none\n"
	"  --metrics HOST:PORT   serve Prometheus metrics there\n"
	"  --verbose             log more\n"
	"  --version             print the version\n"
	"  --help                show this text\n";

static void misused(void)
{
	fputs(usage, stderr);
	exit(EXIT_USAGE);
}

void tnr_settings_read(struct tnr_client_config *config, int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", required_argument, NULL, 'C' },
		{ "server", required_argument, NULL, 's' },
		{ "key-file", required_argument, NULL, 'k' },
		{ "metrics", required_argument, NULL, 'm' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	struct tnr_client_config given = { 0 };
	const char *path = NULL;
	bool only_check = false;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'C':
		case 'c':
			only_check |= option == 'C';
			path = optarg;
			break;
		case 's':
			if (tnr_config_flag_clashes("server", given.server,
						    optarg))
				misused();
			given.server = optarg;
			break;
		case 'k':
			given.key_file = optarg;
			break;
		case 'm':
			given.metrics = optarg;
			break;
		case 'v':
			tnr_log_verbose = true;
			break;
		case 'V':
			puts("tnr-forwarder " TNR_VERSION);
			exit(EXIT_SUCCESS);
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		default:
			misused();
		}
	}
	if (optind < argc)
		misused();

	if (tnr_client_config_read(config, path))
		exit(EXIT_FAILURE);
	if (tnr_client_config_override(config, &given, "the command line"))
		exit(EXIT_USAGE);
	if (!config->server) {
		tnr_log("no server is named: run 'tnr-vgpu attach HOST', or give --server");
		exit(EXIT_USAGE);
	}
	if (!tnr_client_config_suits_machine(config))
		exit(EXIT_USAGE);
	if (only_check) {
		tnr_config_print(tnr_client_sections, config, stdout);
		exit(tnr_finish_output(EXIT_SUCCESS));
	}
}
