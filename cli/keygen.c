// SPDX-License-Identifier: MIT
#include "cli/options.h"
#include "cli/system.h"
#include "lib/link/key.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A shell's redirection makes a file that everyone can read. */
static int print_key(const struct tnr_key *key)
{
	char text[TNR_KEY_TEXT_SIZE];
	struct stat status;
	int error;

	if (!fstat(STDOUT_FILENO, &status) && S_ISREG(status.st_mode) &&
	    fchmod(STDOUT_FILENO, status.st_mode & S_IRWXU))
		return -errno;
	tnr_spell_key(text, key);
	error = tnr_write_all(STDOUT_FILENO, text, sizeof(text)) ? 0 : -errno;
	explicit_bzero(text, sizeof(text));
	return error;
}

static int keygen(int argc, char **argv)
{
	struct tnr_options options;
	struct tnr_key key;
	const char *path;
	int error;

	tnr_options_parse(&options, &tnr_keygen_command, argc, argv, 1);
	path = options.arguments[0];
	tnr_random(&key, sizeof(key));
	error = path ? tnr_create_key_file(path, &key) : print_key(&key);
	tnr_key_wipe(&key);
	if (error == -EEXIST)
		tnr_log("%s exists; remove it first to replace its key", path);
	else if (error)
		tnr_log("cannot write a key to %s: %s",
			path ?: "standard output", strerror(-error));
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct tnr_command tnr_keygen_command = {
	.name = "keygen",
	.arguments = "[FILE]",
	.summary = "Make a key for one client",
	.details =
		"Writes it to the new FILE, which only you can read, or to standard output.\n"
		"The client and gpud each need a copy: name it in a [client NAME] section of\n"
		"gpud.conf, and give it to the client with --key-file.\n",
	.run = keygen,
};
