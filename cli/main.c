// SPDX-License-Identifier: MIT
#include "cli/move/agent.h"
#include "cli/options.h"
#include "cli/pool/idle.h"
#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/link/companion.h"

#include <stdlib.h>
#include <unistd.h>

static const struct tnr_command help_command, version_command;

static const struct tnr_command *const commands[] = {
	&tnr_status_command,	   &tnr_login_command,	&tnr_run_command,
	&tnr_shell_command,	   &tnr_kernel_command, &tnr_doctor_command,
	&tnr_pool_command,	   &tnr_lease_command,	&tnr_park_command,
	&tnr_unpark_command,	   &tnr_move_command,	&tnr_attach_command,
	&tnr_detach_command,	   &tnr_libs_command,	&tnr_follow_command,
	&tnr_hold_command,	   &tnr_trace_command,	&tnr_cdi_command,
	&tnr_host_command,	   &tnr_invite_command, &tnr_keygen_command,
	&tnr_check_config_command, &version_command,	&help_command,
};

static void print_usage(FILE *out, const struct tnr_command *command)
{
	fprintf(out, "Usage: tnr-vgpu %s%s%s\n", command->name,
		*command->arguments ? " " : "", command->arguments);
}

void tnr_command_help(const struct tnr_command *command)
{
	print_usage(stdout, command);
	printf("\n%s.\n", command->summary);
	tnr_options_describe(command);
	if (command->details)
		printf("\n%s", command->details);
}

int tnr_command_misused(const struct tnr_command *command)
{
	print_usage(stderr, command);
	return TNR_EXIT_USAGE;
}

static void list_commands(void)
{
	puts("Usage: tnr-vgpu [COMMAND] [ARGUMENT...]\n\nCommands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-14s%s\n", commands[i]->name, commands[i]->summary);
}

static const struct tnr_command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i]->name, name))
			return commands[i];

	tnr_log("'%s' is not a command; 'tnr-vgpu help' lists them", name);
	return NULL;
}

static int help(int argc, char **argv)
{
	const struct tnr_command *command;
	struct tnr_options options;

	tnr_options_parse(&options, &help_command, argc, argv, 1);
	if (!options.arguments[0]) {
		list_commands();
		return EXIT_SUCCESS;
	}
	command = find_command(options.arguments[0]);
	if (!command)
		return TNR_EXIT_USAGE;
	tnr_command_help(command);
	return EXIT_SUCCESS;
}

static const struct tnr_command help_command = {
	.name = "help",
	.arguments = "[COMMAND]",
	.summary = "List the commands, or describe one",
	.run = help,
};

static int version(int argc, char **argv)
{
	struct tnr_options options;

	tnr_options_parse(&options, &version_command, argc, argv, 0);
	puts("tnr-vgpu " TNR_VERSION);
	return EXIT_SUCCESS;
}

static const struct tnr_command version_command = {
	.name = "version",
	.arguments = "",
	.summary = "Print the version",
	.run = version,
};

static int dispatch(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "--";
	const struct tnr_command *command;

	if (!strcmp(word, "--help") || !strcmp(word, "-h"))
		command = &help_command;
	else if (!strcmp(word, "--version"))
		command = &version_command;
	else if (!strcmp(word, "--check-config"))
		command = &tnr_check_config_command;
	else if (*word == '-')
		return tnr_status_command.run(argc, argv);
	else
		command = find_command(word);
	return command ? command->run(argc - 1, argv + 1) : TNR_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], TNR_COMPANION_ARGUMENT))
		tnr_companion_main(STDIN_FILENO);
	tnr_log_init("tnr-vgpu");
	if (argc == 2 && !strcmp(argv[1], TNR_AGENT_ARGUMENT))
		return tnr_agent_main();
	if (argc == 5 && !strcmp(argv[1], TNR_IDLE_ARGUMENT))
		return tnr_idle_main(argv + 2);
	return tnr_finish_output(dispatch(argc, argv));
}
