// SPDX-License-Identifier: MIT
/* run and shell: a program with the preload port, which needs no module and no root. */
#include "cli/launch.h"
#include "cli/pool/fleet.h"
#include "cli/pool/holder.h"
#include "cli/supply.h"
#include "lib/base/log.h"
#include "lib/link/holder.h"

static const char *find_obstacle(const struct tnr_listing *listing)
{
	const uint32_t flags = listing->head.flags;
	uint32_t leased = 0;

	if (flags & TNR_FLEET_IS_FOR_LEASE)
		return NULL;
	if (flags & TNR_FLEET_IS_DRAINING)
		return TNR_FLEET_DRAINING;
	if (flags & TNR_FLEET_IS_CORDONED)
		return "the host is cordoned";
	for (uint32_t i = 0; i < listing->head.gpu_count; i++)
		leased += !!tnr_listing_holder(listing, listing->gpus[i].index);
	return leased && leased == listing->head.gpu_count ?
		       TNR_FLEET_ALL_LEASED :
		       NULL;
}

/* Returns NULL with @server connected, or why a process would get no GPU there. */
static const char *try_sharing(struct tnr_server *server, const char *address,
			       const char *key_file)
{
	struct tnr_listing listing;
	const char *obstacle;

	if (tnr_server_dial(server, address, key_file))
		return server->why;
	if (!tnr_fleet_list(server, &listing)) {
		/* A link that breaks just now is no reason to give the host up. */
		tnr_server_close(server);
		return tnr_server_dial(server, address, key_file) ?
			       server->why :
			       NULL;
	}
	obstacle = find_obstacle(&listing);
	tnr_listing_free(&listing);
	if (obstacle)
		tnr_server_close(server);
	return obstacle;
}

/* Leaves in @config the first of its servers that has a GPU to share. */
static bool share(struct tnr_client_config *config, bool insecure)
{
	const char *obstacle = "";
	struct tnr_servers servers;
	struct tnr_server server;

	tnr_servers_split(&servers, config->server);
	for (size_t i = 0; obstacle && i < servers.count; i++) {
		obstacle = try_sharing(&server, servers.names[i],
				       config->key_file);
		if (obstacle && servers.count > 1)
			tnr_log(TNR_PASSED_OVER, servers.names[i], obstacle);
		else if (obstacle)
			tnr_log("%s", obstacle);
		else
			tnr_client_config_set(config, "server",
					      servers.names[i], "");
	}
	tnr_servers_free(&servers);
	return !obstacle && tnr_supply_from(&server, config, insecure);
}

static bool find_gpus(struct tnr_client_config *config,
		      const struct tnr_options *options, char **program)
{
	const bool insecure = options->given[TNR_OPTION_INSECURE];
	const bool keyed = config->key_file;
	const bool inside = tnr_holder_has(config->key_file);
	struct tnr_client_config source;

	if (!inside && !config->gpus)
		return share(config, insecure);
	if (!inside && !tnr_holder_start(config, program,
					 !options->given[TNR_OPTION_NO_WAIT]))
		return false;
	/* A lease's key that has come over plain TCP proves nothing about the host. */
	source = *config;
	source.key_file = keyed ? config->key_file : NULL;
	return tnr_supply_for_run(&source, insecure);
}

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
	if (!find_gpus(&config, options, program))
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
	.options = TNR_TAKES_LAUNCH | TNR_TAKES(NO_WAIT),
	.details =
		"Defaults are $TNR_SERVER and $TNR_KEY_FILE, then your login or the configuration.\n"
		"The program and its children see that host's GPUs, and none of this one's.\n"
		"With --gpus they have a lease, on the first of the servers that can give one.\n"
		"They must be linked dynamically. Any other gets an error from a local GPU.\n"
		"The host's libraries are fetched first, if this machine lacks that version.\n"
		"The exit status is the program's, or 125 to 127 if it could not be started.\n",
	.run = run,
};

const struct tnr_command tnr_shell_command = {
	.name = "shell",
	.arguments = "[OPTION...]",
	.summary = "Open a shell whose programs use a remote GPU",
	.options = TNR_TAKES_LAUNCH | TNR_TAKES(NO_WAIT),
	.details = "This is 'tnr-vgpu run -- $SHELL'.\n",
	.run = shell,
};
