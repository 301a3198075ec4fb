// SPDX-License-Identifier: MIT
#include "cli/options.h"
#include "cli/system.h"
#include "lib/link/key.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_new_key(int fd)
{
	char text[TNR_KEY_TEXT_SIZE];
	struct tnr_key key;
	int error;

	tnr_random(&key, sizeof(key));
	tnr_spell_key(text, &key);
	error = tnr_write_all(fd, text, sizeof(text)) ? 0 : -errno;
	explicit_bzero(text, sizeof(text));
	tnr_key_wipe(&key);
	return error;
}

static int create_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int error;

	if (fd < 0)
		return -errno;
	error = write_new_key(fd);
	if (!error && fsync(fd))
		error = -errno;
	close(fd);
	if (error)
		unlink(path);
	return error;
}

/* A shell's redirection makes a file that everyone can read. */
static int print_key(void)
{
	struct stat status;

	if (!fstat(STDOUT_FILENO, &status) && S_ISREG(status.st_mode) &&
	    fchmod(STDOUT_FILENO, status.st_mode & S_IRWXU))
		return -errno;
	return write_new_key(STDOUT_FILENO);
}

static int keygen(int argc, char **argv)
{
	struct tnr_options options;
	const char *path;
	int error;

	tnr_options_parse(&options, &tnr_keygen_command, argc, argv, 1);
	path = options.arguments[0];
	error = path ? create_file(path) : print_key();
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
