// SPDX-License-Identifier: MIT
/* Runs a program with the preload port, which needs no module and no root. */
#include "cli/command.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/net.h"

#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libtnr-preload.so"
#define CONNECT_TIME (10 * TNR_SECOND)

/* As env(1) has them, to be told from the program's own. */
#define EXIT_NOT_STARTED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static bool find_library(char path[PATH_MAX])
{
	static const char *const folders[] = { ".", "../lib/tnr-vgpu" };
	char self[PATH_MAX], candidate[2 * PATH_MAX];
	const char *home;

	if (!realpath("/proc/self/exe", self)) {
		tnr_log("cannot read /proc/self/exe: %s", strerror(errno));
		return false;
	}
	home = dirname(self);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		snprintf(candidate, sizeof(candidate), "%s/%s/" LIBRARY, home,
			 folders[i]);
		if (realpath(candidate, path) && !access(path, R_OK))
			return true;
	}
	tnr_log(LIBRARY " is neither in %s nor in %s/%s", home, home,
		folders[1]);
	return false;
}

/*
 * Ours goes first, since a library such as tcmalloc has an mmap() that calls no
 * other. Only AddressSanitizer stays ahead: it insists, and passes calls on.
 */
static int length_ahead(const char *others)
{
	size_t length = strcspn(others, " :");

	return memmem(others, length, "asan", strlen("asan")) ? length : 0;
}

static bool add_to_preload(const char *library)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	int ahead = length_ahead(others);
	char *list;
	bool added;

	/* The loader would only warn, and the program use a local GPU. */
	if (strpbrk(library, " :")) {
		tnr_log("cannot preload %s: its path has a space or a colon",
			library);
		return false;
	}
	if (strstr(others, library))
		return true;
	if (strstr(others, LIBRARY)) {
		tnr_log("LD_PRELOAD has another " LIBRARY " already");
		return false;
	}

	if (asprintf(&list, "%.*s%s%s%s%s", ahead, others, ahead ? ":" : "",
		     library, *others && !ahead ? ":" : "", others + ahead) < 0)
		return false;
	added = !setenv("LD_PRELOAD", list, true);
	free(list);
	return added;
}

/* Otherwise the program would only say that there is no GPU, maybe much later. */
static bool is_reachable(const char *server)
{
	int fd = tnr_net_connect(server, tnr_now() + CONNECT_TIME);

	return fd >= 0 && !close(fd);
}

static int start(const char *server, char **program)
{
	char library[PATH_MAX];
	int error;

	if (!find_library(library) || !add_to_preload(library) ||
	    !is_reachable(server) || setenv("TNR_SERVER", server, true))
		return EXIT_NOT_STARTED;
	tnr_loop_report_fallback();

	execvp(program[0], program);
	error = errno;
	tnr_log("cannot run %s: %s", program[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "server", required_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *server = getenv("TNR_SERVER");
	int option;

	while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
		if (option == 'h') {
			tnr_command_help(&tnr_run_command);
			return EXIT_SUCCESS;
		}
		if (option != 's')
			return tnr_command_misused(&tnr_run_command);
		server = optarg;
	}

	if (optind == argc)
		tnr_log("name a program to run");
	else if (!server || !*server)
		tnr_log("name the GPU host with --server or TNR_SERVER");
	else
		return start(server, argv + optind);
	return tnr_command_misused(&tnr_run_command);
}

const struct tnr_command tnr_run_command = {
	.name = "run",
	.arguments = "[--server HOST[:PORT]] -- PROGRAM [ARGUMENT...]",
	.summary = "Run a program on a remote GPU, without the kernel module",
	.details =
		"  --server HOST[:PORT]  where tnr-gpud listens; by default $TNR_SERVER\n"
		"\n"
		"The program and its children see that host's GPUs, and none of this one's.\n"
		"They must be linked dynamically, and keep LD_PRELOAD and TNR_SERVER.\n"
		"The exit status is the program's, or 125 to 127 if it could not be started.\n",
	.run = run,
};
