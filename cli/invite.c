// SPDX-License-Identifier: MIT
/* Adds a client to gpud.conf. tnr-gpud itself judges the file, before and after. */
#include "cli/gpud.h"
#include "cli/invitation.h"
#include "cli/options.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NAME_LENGTH 40
#define LISTEN_LABEL "\nlisten = "

struct invite {
	const char *name, *config;
	/* NULL unless the operator has named the address. */
	const char *server;
	struct tnr_invitation invitation;
	/* The configuration, locked, and as it was found. */
	int fd;
	struct stat found;
	bool existed;
};

static bool is_loopback(const char *host)
{
	return !strncmp(host, "127.", 4) || !strcmp(host, "::1") ||
	       !strcmp(host, "localhost");
}

/* It names a file too, and "client.key" is that of attach. */
static bool clean_name(char *name)
{
	bool valid = isalnum((unsigned char)*name) &&
		     strlen(name) <= MAX_NAME_LENGTH;

	for (char *c = name; valid && *c; c++) {
		valid = isalnum((unsigned char)*c) || strchr("._-", *c);
		*c = tolower((unsigned char)*c);
	}
	if (valid && strcmp(name, "client") != 0)
		return true;
	tnr_log("a name has up to %d ASCII letters, digits, '.', '_' and '-', starts with a letter or a digit, and is not 'client'",
		MAX_NAME_LENGTH);
	return false;
}

static bool open_config(struct invite *invite)
{
	tnr_scoped char *copy = tnr_format("%s", invite->config);

	if (!tnr_make_folders(dirname(copy)))
		return false;
	invite->existed = tnr_exists(invite->config);
	invite->fd = open(invite->config,
			  O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	if (invite->fd < 0 || flock(invite->fd, LOCK_EX) ||
	    fstat(invite->fd, &invite->found))
		return tnr_cannot("change", invite->config);
	if (!invite->found.st_nlink)
		tnr_log("%s has been replaced meanwhile: try again",
			invite->config);
	return invite->found.st_nlink;
}

/* An empty file would have systemd start a tnr-gpud that asks for no key. */
static void restore_config(const struct invite *invite)
{
	if (invite->existed || invite->found.st_size ?
		    ftruncate(invite->fd, invite->found.st_size) :
		    unlink(invite->config))
		tnr_cannot("restore", invite->config);
}

static bool append(const struct invite *invite, const char *text)
{
	return (tnr_write_all(invite->fd, text, strlen(text)) &&
		!fsync(invite->fd)) ||
	       tnr_cannot("write", invite->config);
}

/* A new host listens where the invitation leads. */
static bool begin_config(const struct invite *invite)
{
	struct tnr_invitation place = invite->invitation;
	tnr_scoped char *address = NULL;
	tnr_scoped char *text = NULL;

	if (!invite->server)
		tnr_endpoint_parse(&place.server, "0.0.0.0");
	else if (!is_loopback(place.server.host))
		snprintf(place.server.host, sizeof(place.server.host), "%s",
			 strchr(place.server.host, ':') ? "::" : "0.0.0.0");
	address = tnr_invitation_server(&place);
	text = tnr_format("[gpud]\nlisten = %s\n", address);
	tnr_log("%s is new, and has tnr-gpud listen on %s", invite->config,
		address);
	return append(invite, text);
}

static bool has_port(const char *text)
{
	const char *colon = strrchr(text, ':');

	return colon && (colon == strchr(text, ':') || colon[-1] == ']');
}

/* Takes what the operator has left out from where tnr-gpud listens. */
static bool complete_address(struct invite *invite, const char *settings)
{
	struct tnr_endpoint *server = &invite->invitation.server, listen;
	const char *line = strstr(settings, LISTEN_LABEL);
	char text[TNR_ENDPOINT_SIZE] = "";

	if (line)
		sscanf(line + strlen(LISTEN_LABEL), "%271s", text);
	if (tnr_endpoint_parse(&listen, text)) {
		tnr_log("tnr-gpud does not say where it listens");
		return false;
	}
	if (!invite->server)
		*server = listen;
	else if (!has_port(invite->server))
		memcpy(server->port, listen.port, sizeof(listen.port));

	if (!strcmp(server->host, "0.0.0.0") || !strcmp(server->host, "::")) {
		gethostname(server->host, sizeof(server->host));
		tnr_log("the invitation leads to %s; if clients know this host otherwise, change that part of it",
			server->host);
	}
	if (is_loopback(listen.host))
		tnr_log("tnr-gpud listens on %s, which no other machine reaches: for those, change listen and restart it",
			text);
	return true;
}

static bool create_key(const struct invite *invite, const char *path)
{
	int error = tnr_create_key_file(path, &invite->invitation.key);

	errno = -error;
	if (error)
		return tnr_cannot("create", path);
	/* tnr-gpud may run as the owner of its configuration. */
	if (geteuid() || !chown(path, invite->found.st_uid, -1))
		return true;
	tnr_cannot("hand over", path);
	unlink(path);
	return false;
}

static bool add_and_print(const struct invite *invite)
{
	tnr_scoped char *copy = tnr_format("%s", invite->config);
	tnr_scoped char *key_file =
		tnr_format("%s/%s.key", dirname(copy), invite->name);
	tnr_scoped char *section =
		tnr_format("\n[client %s]\nkey-file = %s.key\n", invite->name,
			   invite->name);
	tnr_scoped char *settings = NULL;

	if (!create_key(invite, key_file))
		return false;
	if (append(invite, section))
		settings = tnr_gpud_check(invite->config);
	if (settings) {
		tnr_invitation_print(&invite->invitation);
		if (!fflush(stdout))
			return true;
	}
	unlink(key_file);
	return false;
}

static bool change_config(struct invite *invite)
{
	tnr_scoped char *heading = tnr_format("\n[client %s]\n", invite->name);
	tnr_scoped char *settings = NULL;

	if (invite->found.st_size || begin_config(invite))
		settings = tnr_gpud_check(invite->config);
	if (!settings)
		return false;
	if (strstr(settings, heading)) {
		tnr_log("%s has a [client %s] already: choose another name, or remove that section and its key",
			invite->config, invite->name);
		return false;
	}
	return complete_address(invite, settings) && add_and_print(invite);
}

static bool read_server(struct invite *invite, char *text)
{
	static struct tnr_client_config config;
	const struct tnr_client_config given = { .server = text };

	if (tnr_client_config_override(&config, &given, "--server") ||
	    !tnr_client_config_names_one(&config, "--server"))
		return false;
	invite->server = config.server;
	return !config.server ||
	       !tnr_endpoint_parse(&invite->invitation.server, config.server);
}

static int run(int argc, char **argv)
{
	struct invite invite = { 0 };
	struct tnr_options options;
	bool added;

	tnr_options_parse(&options, &tnr_invite_command, argc, argv, 1);
	invite.name = options.arguments[0];
	invite.config = options.given[TNR_OPTION_CONFIG] ?: TNR_GPUD_CONFIG;
	if (!invite.name)
		tnr_log("name the new client");
	if (!invite.name || !clean_name(options.arguments[0]) ||
	    !read_server(&invite, options.given[TNR_OPTION_SERVER]))
		return tnr_command_misused(&tnr_invite_command);
	if (!open_config(&invite))
		return EXIT_FAILURE;

	/* A client whose line nobody has got must be taken out again. */
	signal(SIGPIPE, SIG_IGN);
	tnr_random(&invite.invitation.key, sizeof(invite.invitation.key));
	added = change_config(&invite);
	tnr_key_wipe(&invite.invitation.key);
	if (!added)
		restore_config(&invite);
	return !added || !tnr_gpud_reload(invite.config);
}

const struct tnr_command tnr_invite_command = {
	.name = "invite",
	.arguments = "NAME [OPTION...]",
	.summary =
		"Add a client to this GPU host, and print its line for 'login'",
	.options = TNR_TAKES(SERVER) | TNR_TAKES(CONFIG),
	.details =
		"It makes NAME.key, adds [client NAME] to the configuration, which here is\n" TNR_GPUD_CONFIG
		", and reloads tnr-gpud. The line holds the key, so\n"
		"pass it on as you would a password. --server is the address at which the client\n"
		"reaches this host.\n",
	.run = run,
};
