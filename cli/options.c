// SPDX-License-Identifier: MIT
#include "cli/options.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/link/holder.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

static const struct {
	const char *name, *argument, *help;
} table[TNR_OPTION_COUNT] = {
	[TNR_OPTION_SERVER] = { "server", "HOST[:PORT]",
				"where tnr-gpud listens; commas part several" },
	[TNR_OPTION_TO] = { "to", "HOST[:PORT]",
			    "where the other tnr-gpud listens" },
	[TNR_OPTION_KEY_FILE] = { "key-file", "FILE",
				  "this client's key; '' for none" },
	[TNR_OPTION_CONFIG] = { "config", "FILE",
				"in place of the usual configuration" },
	[TNR_OPTION_GPUS] = { "gpus", "N",
			      "lease so many, for it alone; 0 to share" },
	[TNR_OPTION_TYPE] = { "type", "MODEL", "only such GPUs, as in H100" },
	[TNR_OPTION_IDLE_RELEASE] = { "idle-release", "TIME",
				      "give them back while it is idle for longer" },
	[TNR_OPTION_NO_WAIT] = { "no-wait", NULL, "fail if none are free" },
	[TNR_OPTION_GPU] = { "gpu", "GPU,...", "their UUIDs, or numbers" },
	[TNR_OPTION_OUT] = { "out", "FILE", "where to write the lease's key" },
	[TNR_OPTION_JSON] = { "json", NULL, "print JSON" },
	[TNR_OPTION_OUTPUT] = { "output", "FILE",
				"write there, and not to standard output" },
	[TNR_OPTION_NAME] = { "name", "NAME", "to have several" },
	[TNR_OPTION_USER] = { "user", NULL,
			      "use the user's cache, even as root" },
	[TNR_OPTION_WITH] = { "with", "GROUP,...",
			      "also these libraries: graphics, opencl, optix, all or none" },
	[TNR_OPTION_INSECURE] = { "insecure", NULL,
				  "trust another host without a key" },
	[TNR_OPTION_NO_START] = { "no-start", NULL,
				  "only prepare the next boot, as for an image" },
	[TNR_OPTION_FORCE] = { "force", NULL,
			       "even if processes lose their GPU, or cannot move" },
};

const char *tnr_option_name(enum tnr_option option)
{
	return table[option].name;
}

void tnr_options_describe(const struct tnr_command *command)
{
	char form[32];

	if (command->options)
		putchar('\n');
	for (int i = 0; i < TNR_OPTION_COUNT; i++) {
		if (!(command->options & 1U << i))
			continue;
		snprintf(form, sizeof(form), "--%s %s", table[i].name,
			 table[i].argument ?: "");
		printf("  %-22s%s\n", form, table[i].help);
	}
}

void tnr_options_parse(struct tnr_options *options,
		       const struct tnr_command *command, int argc, char **argv,
		       int max_arguments)
{
	struct option known[TNR_OPTION_COUNT + 2] = {
		{ .name = "help", .val = 'h' },
	};
	bool any = max_arguments == TNR_ANY_ARGUMENTS;
	int option, count = 1;

	for (int i = 0; i < TNR_OPTION_COUNT; i++)
		if (command->options & 1U << i)
			known[count++] = (struct option){
				.name = table[i].name,
				.has_arg = !!table[i].argument,
				.val = i,
			};

	*options = (struct tnr_options){ 0 };
	/* getopt starts its complaints with this. */
	argv[0] = "tnr-vgpu";
	while ((option = getopt_long(argc, argv, any ? "+h" : "h", known,
				     NULL)) != -1) {
		if (option == 'h') {
			tnr_command_help(command);
			exit(EXIT_SUCCESS);
		}
		if (option >= TNR_OPTION_COUNT)
			exit(tnr_command_misused(command));
		if (optarg &&
		    tnr_config_flag_clashes(table[option].name,
					    options->given[option], optarg))
			exit(tnr_command_misused(command));
		options->given[option] = optarg ?: "";
	}

	options->arguments = argv + optind;
	if (!any && argc - optind > max_arguments) {
		tnr_log("%s has no use for '%s'", command->name,
			options->arguments[max_arguments]);
		exit(tnr_command_misused(command));
	}
}

char *tnr_login_path(void)
{
	return tnr_user_path("XDG_CONFIG_HOME", ".config",
			     "tnr-vgpu/client.conf");
}

bool tnr_options_use_login(const struct tnr_options *options)
{
	tnr_scoped char *path = tnr_login_path();

	return !options->given[TNR_OPTION_CONFIG] &&
	       !*(getenv("TNR_CONFIG") ?: "") && path && tnr_exists(path);
}

int tnr_options_resolve(const struct tnr_options *options,
			struct tnr_client_config *config)
{
	const struct tnr_client_config given = {
		.server = options->given[TNR_OPTION_SERVER],
		.key_file = options->given[TNR_OPTION_KEY_FILE],
	};
	/* The key of an enclosing lease is good for no other host or lease. */
	const bool inherits = !tnr_holder_has(getenv("TNR_KEY_FILE")) ||
			      !(given.server || given.key_file ||
				options->given[TNR_OPTION_GPUS]);
	const struct tnr_client_config inherited = {
		.server = given.server || !inherits ? NULL :
						      getenv("TNR_SERVER"),
		.key_file = inherits ? getenv("TNR_KEY_FILE") : NULL,
	};
	tnr_scoped char *login =
		tnr_options_use_login(options) ? tnr_login_path() : NULL;

	if (tnr_client_config_read(
		    config, login ?: options->given[TNR_OPTION_CONFIG]) ||
	    tnr_client_config_override(config, &inherited, "TNR_SERVER"))
		return -EINVAL;
	return tnr_client_config_override(config, &given, "--server") ?:
		       tnr_options_resolve_lease(options, config);
}

int tnr_options_resolve_lease(const struct tnr_options *options,
			      struct tnr_client_config *config)
{
	for (int i = TNR_OPTION_GPUS; i <= TNR_OPTION_NO_WAIT; i++) {
		tnr_scoped char *flag = tnr_format("--%s", table[i].name);
		const char *text = options->given[i];

		if (table[i].argument &&
		    tnr_client_config_set(config, table[i].name, text, flag))
			return -EINVAL;
		if (text && i != TNR_OPTION_GPUS && !config->gpus) {
			tnr_log("%s is about a lease: give --gpus too", flag);
			return -EINVAL;
		}
	}
	return 0;
}

bool tnr_options_name_server(const struct tnr_options *options)
{
	return options->given[TNR_OPTION_SERVER] ||
	       options->given[TNR_OPTION_CONFIG] ||
	       (tnr_options_use_login(options) &&
		!tnr_exists(TNR_STATUS_SOCKET));
}
