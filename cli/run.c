// SPDX-License-Identifier: MIT
/* run and shell: a program with the preload port, which needs no module and no root. */
#include "cli/launch.h"
#include "cli/supply.h"
#include "lib/base/log.h"

static int start(const struct tnr_command *command,
		 const struct tnr_options *options, char **program)
{
	static struct tnr_client_config config;

	if (tnr_options_resolve(options, &config))
		return TNR_EXIT_NOT_STARTED;
	if (!program[0] || !config.server) {
		tnr_log(program[0] ? TNR_NAME_A_SERVER :
				     "name a program to run");
		return tnr_command_misused(command);
	}
	/* Otherwise the program would only say that there is no GPU, maybe much later. */
	if (!tnr_supply_for_run(&config, options->given[TNR_OPTION_INSECURE]))
		return TNR_EXIT_NOT_STARTED;
	if (command == &tnr_shell_command)
		tnr_log("this shell has the GPUs of %s, until you exit it",
			config.server);
	return tnr_launch(&config, program);
}

static int run(int argc, char **argv)
{
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_run_command, argc, argv,
			  TNR_ANY_ARGUMENTS);
	return start(&tnr_run_command, &options, options.arguments);
}

static int shell(int argc, char **argv)
{
	char *chosen = getenv("SHELL");
	char *program[] = { chosen && *chosen ? chosen : "/bin/sh", NULL };
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_shell_command, argc, argv, 0);
	return start(&tnr_shell_command, &options, program);
}

const struct tnr_command tnr_run_command = {
	.name = "run",
	.arguments = "[OPTION...] -- PROGRAM [ARGUMENT...]",
	.summary = "Run a program on a remote GPU, without the kernel module",
	.options = TNR_TAKES_LAUNCH,
	.details =
		"Defaults are $TNR_SERVER and $TNR_KEY_FILE, then your login or the configuration.\n"
		"The program and its children see that host's GPUs, and none of this one's.\n"
		"They must be linked dynamically. Any other gets an error from a local GPU.\n"
		"The host's libraries are fetched first, if this machine lacks that version.\n"
		"The exit status is the program's, or 125 to 127 if it could not be started.\n",
	.run = run,
};

const struct tnr_command tnr_shell_command = {
	.name = "shell",
	.arguments = "[OPTION...]",
	.summary = "Open a shell whose programs use a remote GPU",
	.options = TNR_TAKES_LAUNCH,
	.details = "This is 'tnr-vgpu run -- $SHELL'.\n",
	.run = shell,
};
