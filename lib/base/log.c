// SPDX-License-Identifier: MIT
#include "lib/base/log.h"
#include "lib/base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

bool tnr_log_verbose;
static _Thread_local bool skips_repeats;
static _Thread_local uint64_t last_hash;
static char log_name[64] = "tnr_vgpu";

void tnr_log_init(const char *name)
{
	snprintf(log_name, sizeof(log_name), "%s", name);
	tnr_log_verbose = tnr_env_is("TNR_DEBUG", "1");
}

void tnr_log_skip_repeats(void)
{
	skips_repeats = true;
}

static bool is_repeat(const char *line, size_t size)
{
	uint64_t hash = XXH3_64bits(line, size), last = last_hash;

	last_hash = hash;
	return hash == last;
}

void tnr_log(const char *format, ...)
{
	int saved_errno = errno;
	char line[1024];
	va_list args;
	size_t size;

	size = snprintf(line, sizeof(line), "%s: ", log_name);
	va_start(args, format);
	vsnprintf(line + size, sizeof(line) - size, format, args);
	va_end(args);

	for (; line[size]; size++)
		if (line[size] < ' ' || line[size] > '~')
			line[size] = '?';
	line[size++] = '\n';
	if (skips_repeats && is_repeat(line, size))
		size = 0;

	/* One write, so that lines of several workers do not mix. */
	while (size && write(STDERR_FILENO, line, size) < 0 && errno == EINTR)
		;
	errno = saved_errno;
}

int tnr_finish_output(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	tnr_log("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
