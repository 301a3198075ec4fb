// SPDX-License-Identifier: MIT
#include "cli/invitation.h"
#include "cli/options.h"
#include "cli/server.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <libgen.h>
#include <unistd.h>

#define MAX_INPUT_SIZE (64 << 10)

static bool read_invitation(struct tnr_invitation *invitation)
{
	static char piped[MAX_INPUT_SIZE + 1];
	char *text = piped;
	const char *wrong;

	if (isatty(STDIN_FILENO))
		text = getpass("Paste the invitation (it stays hidden): ");
	else if (fread(piped, 1, MAX_INPUT_SIZE, stdin) == MAX_INPUT_SIZE)
		*piped = '\0';
	if (!text)
		return tnr_cannot("read", "the terminal");

	wrong = tnr_invitation_parse(invitation, text);
	explicit_bzero(text, strlen(text));
	if (wrong)
		tnr_log("cannot use the invitation: %s", wrong);
	return !wrong;
}

static bool greet(const struct tnr_client_config *config, char *key_file)
{
	const struct tnr_client_config trial = { .server = config->server,
						 .key_file = key_file };
	struct tnr_server server;

	if (tnr_server_connect(&server, &trial))
		return false;
	printf("%s has %u GPU%s for you, with driver %s.\n", config->server,
	       server.machine.gpu_count,
	       server.machine.gpu_count == 1 ? "" : "s",
	       server.machine.driver_version);
	tnr_server_close(&server);
	return true;
}

/* An earlier login stays as it is unless the server takes the new key. */
static bool try_and_keep_key(const struct tnr_client_config *config,
			     const struct tnr_key *key)
{
	tnr_scoped char *draft =
		tnr_format("%s.%d", config->key_file, getpid());
	bool kept;

	kept = tnr_replace_key_file(draft, key) && greet(config, draft) &&
	       (!rename(draft, config->key_file) ||
		tnr_cannot("write", config->key_file));
	unlink(draft);
	return kept;
}

/* Each server has a key file of its own, since running programs name theirs. */
static bool save(const struct tnr_invitation *invitation, const char *path)
{
	static struct tnr_client_config config;
	const struct tnr_client_config given = {
		.server = tnr_invitation_server(invitation)
	};
	tnr_scoped char *copy = tnr_format("%s", path);
	tnr_scoped char *text = NULL;
	bool valid = !tnr_client_config_override(&config, &given,
						 "the invitation") &&
		     tnr_client_config_names_one(&config, "the invitation");

	free(given.server);
	if (!valid)
		return false;
	config.key_file = tnr_format("%s/%s.key", dirname(copy), config.server);
	text = tnr_format(
		"# 'tnr-vgpu login' replaces this file.\n[client]\nserver = %s\nkey-file = %s.key\n",
		config.server, config.server);
	if (!try_and_keep_key(&config, &invitation->key) ||
	    !tnr_replace_file(path, text, strlen(text), 0600))
		return false;

	printf("The key is in %s. Try 'tnr-vgpu run nvidia-smi'.\n",
	       config.key_file);
	return true;
}

static void warn_if_overridden(void)
{
	static const char *const variables[] = { "TNR_SERVER", "TNR_KEY_FILE",
						 "TNR_CONFIG" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (getenv(variables[i]))
			tnr_log("%s is set, and beats this login",
				variables[i]);
}

static int login(int argc, char **argv)
{
	tnr_scoped char *path = tnr_login_path();
	struct tnr_invitation invitation;
	struct tnr_options options;
	bool saved;

	tnr_options_parse(&options, &tnr_login_command, argc, argv,
			  TNR_ANY_ARGUMENTS);
	if (options.arguments[0]) {
		tnr_log("login reads the invitation from standard input, to keep its key out of the shell's history");
		return tnr_command_misused(&tnr_login_command);
	}
	if (!path) {
		tnr_log("there is nowhere to save it: set HOME or XDG_CONFIG_HOME");
		return EXIT_FAILURE;
	}

	saved = read_invitation(&invitation) && save(&invitation, path);
	tnr_key_wipe(&invitation.key);
	if (saved)
		warn_if_overridden();
	return !saved;
}

const struct tnr_command tnr_login_command = {
	.name = "login",
	.arguments = "",
	.summary = "Save a GPU host's address and key from an invitation",
	.details =
		"It reads the line of 'tnr-vgpu invite' from standard input, tries it, and saves\n"
		"it in ~/.config/tnr-vgpu. From then on, 'run', 'shell' and 'kernel' need no\n"
		"options. Remove that folder to log out.\n",
	.run = login,
};
