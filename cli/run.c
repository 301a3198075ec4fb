// SPDX-License-Identifier: MIT
/* Runs a program with the preload port, which needs no module and no root. */
#include "cli/fence.h"
#include "cli/options.h"
#include "cli/server.h"
#include "cli/store.h"
#include "lib/base/log.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libtnr-preload.so"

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
static bool greet(const struct tnr_client_config *config)
{
	struct tnr_server server;

	if (tnr_server_connect(&server, config))
		return false;
	tnr_store_use_cached(server.machine.driver_version);
	tnr_server_close(&server);
	return true;
}

static int start(const struct tnr_client_config *config, char **program)
{
	char library[PATH_MAX];
	int error;

	if (!find_library(library) || !add_to_preload(library) ||
	    !greet(config) || setenv("TNR_SERVER", config->server, true) ||
	    setenv("TNR_KEY_FILE", config->key_file ?: "", true) ||
	    !tnr_fence_local_gpus(config))
		return EXIT_NOT_STARTED;
	tnr_loop_report_fallback();

	execvp(program[0], program);
	error = errno;
	tnr_log("cannot run %s: %s", program[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

static int run(int argc, char **argv)
{
	static struct tnr_client_config config;
	struct tnr_options options;

	tnr_options_parse(&options, &tnr_run_command, argc, argv,
			  TNR_ANY_ARGUMENTS);
	if (tnr_options_resolve(&options, &config))
		return EXIT_NOT_STARTED;

	if (!options.arguments[0])
		tnr_log("name a program to run");
	else if (!config.server)
		tnr_log("name the GPU host with --server or TNR_SERVER");
	else
		return start(&config, options.arguments);
	return tnr_command_misused(&tnr_run_command);
}

const struct tnr_command tnr_run_command = {
	.name = "run",
	.arguments = "[OPTION...] -- PROGRAM [ARGUMENT...]",
	.summary = "Run a program on a remote GPU, without the kernel module",
	.options = TNR_TAKES_SETTINGS,
	.details =
		"The defaults are $TNR_SERVER and $TNR_KEY_FILE, and then the configuration.\n"
		"The program and its children see that host's GPUs, and none of this one's.\n"
		"They must be linked dynamically. Any other gets an error from a local GPU.\n"
		"They get the libraries of 'tnr-vgpu libs install' that match the server.\n"
		"The exit status is the program's, or 125 to 127 if it could not be started.\n",
	.run = run,
};
