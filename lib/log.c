// SPDX-License-Identifier: MIT
#include "lib/log.h"
#include "lib/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool tnr_log_verbose;
static char log_name[64] = "tnr_vgpu";

void tnr_log_init(const char *name)
{
	const char *debug = getenv("TNR_DEBUG");

	snprintf(log_name, sizeof(log_name), "%s", name);
	tnr_log_verbose = debug && !strcmp(debug, "1");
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

	/* One write, so that lines of several workers do not mix. */
	while (write(STDERR_FILENO, line, size) < 0 && errno == EINTR)
		;
	errno = saved_errno;
}
