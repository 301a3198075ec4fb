// SPDX-License-Identifier: MIT
#include "cli/launch.h"
#include "cli/fence.h"
#include "cli/system.h"
#include "lib/base/log.h"
#include "lib/io/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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
	if (strstr(others, TNR_PRELOAD_LIBRARY)) {
		tnr_log("LD_PRELOAD has another " TNR_PRELOAD_LIBRARY
			" already");
		return false;
	}

	if (asprintf(&list, "%.*s%s%s%s%s", ahead, others, ahead ? ":" : "",
		     library, *others && !ahead ? ":" : "", others + ahead) < 0)
		return false;
	added = !setenv("LD_PRELOAD", list, true);
	free(list);
	return added;
}

int tnr_launch(const struct tnr_client_config *config, char **program)
{
	tnr_scoped char *library =
		tnr_find_part(TNR_PRELOAD_LIBRARY, TNR_PARTS_FOLDER);
	int error;

	if (!library)
		tnr_log(TNR_PRELOAD_LIBRARY
			" is neither in this program's folder nor in " TNR_PARTS_FOLDER
			" from there");
	if (!library || !add_to_preload(library) ||
	    setenv("TNR_SERVER", config->server, true) ||
	    setenv("TNR_KEY_FILE", config->key_file ?: "", true) ||
	    !tnr_fence_local_gpus(config))
		return TNR_EXIT_NOT_STARTED;
	tnr_loop_report_fallback();

	execvp(program[0], program);
	error = errno;
	tnr_log("cannot run %s: %s", program[0], strerror(error));
	return error == ENOENT ? TNR_EXIT_NOT_FOUND : TNR_EXIT_NOT_EXECUTABLE;
}
