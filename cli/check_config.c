// SPDX-License-Identifier: MIT
#include "cli/options.h"

#include <stdlib.h>

static int check_config(int argc, char **argv)
{
	static struct tnr_client_config config;
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_check_config_command, argc, argv, 1);
	if (tnr_client_config_read(&config, options.arguments[0]))
		return EXIT_FAILURE;
	tnr_config_print(tnr_client_sections, &config, stdout);
	return EXIT_SUCCESS;
}

const struct tnr_command tnr_check_config_command = {
	.name = "check-config",
	.arguments = "[FILE]",
	.summary = "Check a client's configuration, and print its settings",
	.details =
		"FILE is by default $TNR_CONFIG, or " TNR_CLIENT_CONFIG ".\n"
		"As with the daemons, this can also be written --check-config.\n",
	.run = check_config,
};
