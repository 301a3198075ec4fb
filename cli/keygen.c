// SPDX-License-Identifier: MIT
#include "cli/command.h"
#include "lib/link/key.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_new_key(int fd)
{
	struct tnr_key key;
	int error;

	tnr_random(&key, sizeof(key));
	error = tnr_key_write(&key, fd);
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
	static const struct option options[] = {
		{ "help", no_argument, NULL, 'h' }, { 0 }
	};
	int option = getopt_long(argc, argv, "h", options, NULL), error;
	const char *path;

	if (option == 'h') {
		tnr_command_help(&tnr_keygen_command);
		return EXIT_SUCCESS;
	}
	if (option != -1)
		return tnr_command_misused(&tnr_keygen_command);
	if (argc - optind > 1) {
		tnr_log("unexpected argument '%s'", argv[optind + 1]);
		return tnr_command_misused(&tnr_keygen_command);
	}

	path = argv[optind];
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
