/* SPDX-License-Identifier: MIT */
/* The options of all subcommands, so that each means the same everywhere. */
#ifndef TNR_CLI_OPTIONS_H
#define TNR_CLI_OPTIONS_H

#include "cli/command.h"
#include "lib/config/client.h"

enum tnr_option {
	TNR_OPTION_SERVER,
	TNR_OPTION_TO,
	TNR_OPTION_KEY_FILE,
	TNR_OPTION_CONFIG,
	TNR_OPTION_GPUS,
	TNR_OPTION_TYPE,
	TNR_OPTION_IDLE_RELEASE,
	TNR_OPTION_NO_WAIT,
	TNR_OPTION_GPU,
	TNR_OPTION_OUT,
	TNR_OPTION_JSON,
	TNR_OPTION_OUTPUT,
	TNR_OPTION_NAME,
	TNR_OPTION_USER,
	TNR_OPTION_WITH,
	TNR_OPTION_INSECURE,
	TNR_OPTION_NO_START,
	TNR_OPTION_FORCE,
	TNR_OPTION_COUNT,
};

#define TNR_TAKES(option) (1U << TNR_OPTION_##option)
#define TNR_TAKES_SETTINGS \
	(TNR_TAKES(SERVER) | TNR_TAKES(KEY_FILE) | TNR_TAKES(CONFIG))
#define TNR_TAKES_LEASE \
	(TNR_TAKES(GPUS) | TNR_TAKES(TYPE) | TNR_TAKES(IDLE_RELEASE))
/* For a command whose first argument ends its options. */
#define TNR_ANY_ARGUMENTS (-1)

struct tnr_options {
	/* NULL for one that was not given, and "" for a flag that was. */
	char *given[TNR_OPTION_COUNT];
	/* Ends with NULL. */
	char **arguments;
};

/* Exits after --help, and for what @command does not take. */
void tnr_options_parse(struct tnr_options *options,
		       const struct tnr_command *command, int argc, char **argv,
		       int max_arguments);
const char *tnr_option_name(enum tnr_option option);
void tnr_options_describe(const struct tnr_command *command);

/* Where "login" saves its settings, to be freed. NULL for a user without a home. */
char *tnr_login_path(void);
/* Whether that file exists, and no other is named in its place. */
bool tnr_options_use_login(const struct tnr_options *options);

/*
 * Fills the zeroed @config from the file, then from the environment, then from
 * the options. Returns 0, or logs why not and returns a negative errno.
 */
int tnr_options_resolve(const struct tnr_options *options,
			struct tnr_client_config *config);
/* The part of that for TNR_TAKES_LEASE. */
int tnr_options_resolve_lease(const struct tnr_options *options,
			      struct tnr_client_config *config);
/* Whether they are about a server of their own, and not the forwarder's. */
bool tnr_options_name_server(const struct tnr_options *options);

#endif
