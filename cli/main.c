// SPDX-License-Identifier: MIT
#include "cli/command.h"
#include "lib/log.h"
#include "lib/util.h"

#include <stdlib.h>

static const struct tnr_command help_command;

static const struct tnr_command *const commands[] = {
	&tnr_run_command,
	&tnr_keygen_command,
	&help_command,
};

static void print_usage(FILE *out, const struct tnr_command *command)
{
	fprintf(out, "Usage: tnr-vgpu %s %s\n", command->name,
		command->arguments);
}

void tnr_command_help(const struct tnr_command *command)
{
	print_usage(stdout, command);
	printf("\n%s.\n", command->summary);
	if (command->details)
		printf("\n%s", command->details);
}

int tnr_command_misused(const struct tnr_command *command)
{
	print_usage(stderr, command);
	return TNR_EXIT_USAGE;
}

static void list_commands(FILE *out)
{
	fputs("Usage: tnr-vgpu COMMAND [ARGUMENT...]\n\nCommands:\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-8s%s\n", commands[i]->name,
			commands[i]->summary);
}

static const struct tnr_command *find_command(const char *name)
{
	if (!strcmp(name, "--help") || !strcmp(name, "-h"))
		return &help_command;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i]->name, name))
			return commands[i];

	tnr_log("'%s' is not a command; 'tnr-vgpu help' lists them", name);
	return NULL;
}

static int help(int argc, char **argv)
{
	const struct tnr_command *command;

	if (argc < 2) {
		list_commands(stdout);
		return EXIT_SUCCESS;
	}
	command = find_command(argv[1]);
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

int main(int argc, char **argv)
{
	const struct tnr_command *command;

	tnr_log_init("tnr-vgpu");
	if (argc < 2) {
		list_commands(stderr);
		return TNR_EXIT_USAGE;
	}
	command = find_command(argv[1]);
	return command ? command->run(argc - 1, argv + 1) : TNR_EXIT_USAGE;
}
