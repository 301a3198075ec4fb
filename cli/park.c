// SPDX-License-Identifier: MIT
/* park, unpark and move. */
#include "cli/move/move.h"
#include "cli/options.h"
#include "lib/base/log.h"
#include "lib/link/holder.h"

#include <limits.h>

/* Returns 0, or the exit status. */
static int open_target(struct tnr_target *target,
		       const struct tnr_command *command, const char *text)
{
	char *end = NULL;
	const long pid = text ? strtol(text, &end, 10) : 0;

	if (pid > 0 && pid <= INT_MAX && !*end)
		return !tnr_target_open(target, pid);
	tnr_log("name a process by its number; 'tnr-vgpu status' or ps lists them");
	return tnr_command_misused(command);
}

static int act(const struct tnr_command *command, int argc, char **argv,
	       bool (*action)(struct tnr_target *target), const char *result)
{
	struct tnr_options options;
	struct tnr_target target;
	int status;

	tnr_options_parse(&options, command, argc, argv, 1);
	status = open_target(&target, command, options.arguments[0]) ?:
			 !action(&target);
	if (!status)
		printf("Process %d is %s.\n", target.pid, result);
	return status;
}

static int park(int argc, char **argv)
{
	return act(&tnr_park_command, argc, argv, tnr_park, "parked");
}

static int unpark(int argc, char **argv)
{
	return act(&tnr_unpark_command, argc, argv, tnr_unpark, "running");
}

static int move(int argc, char **argv)
{
	static struct tnr_client_config config;
	struct tnr_client_config given;
	struct tnr_options options;
	struct tnr_target target = { 0 };
	int status;

	tnr_options_parse(&options, &tnr_move_command, argc, argv, 1);
	given = (struct tnr_client_config){
		.server = options.given[TNR_OPTION_TO],
		.key_file = options.given[TNR_OPTION_KEY_FILE],
	};
	if (tnr_client_config_override(&config, &given, "--to") ||
	    !tnr_client_config_names_one(&config, "--to"))
		return TNR_EXIT_USAGE;
	if (!config.server) {
		tnr_log("name the new GPU host with --to");
		return tnr_command_misused(&tnr_move_command);
	}
	status = open_target(&target, &tnr_move_command, options.arguments[0]);
	if (status)
		return status;

	if (!given.key_file)
		config.key_file =
			tnr_place_config(&target.answer.place).key_file;
	if (!tnr_holder_has(config.key_file))
		return !tnr_move(&target, &config);
	tnr_log("process %d has a lease, whose key opens no other host: give --key-file",
		target.pid);
	return EXIT_FAILURE;
}

const struct tnr_command tnr_park_command = {
	.name = "park",
	.arguments = "PID",
	.summary = "Free a program's GPU, until it next calls CUDA",
	.details =
		"Its GPU memory moves into its own RAM meanwhile. If it has its GPU through\n"
		"the module, this needs root. It must have no managed memory, and share none.\n",
	.run = park,
};

const struct tnr_command tnr_unpark_command = {
	.name = "unpark",
	.arguments = "PID",
	.summary = "Give a parked program its GPU back now",
	.run = unpark,
};

const struct tnr_command tnr_move_command = {
	.name = "move",
	.arguments = "PID --to HOST[:PORT] [--key-file FILE]",
	.summary = "Continue a running program on another GPU host",
	.options = TNR_TAKES(TO) | TNR_TAKES(KEY_FILE),
	.details =
		"That host needs the same driver, and as many GPUs of the same model. Without\n"
		"--key-file the program keeps its key. What 'park' needs, this needs too.\n",
	.run = move,
};
