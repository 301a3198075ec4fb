// SPDX-License-Identifier: MIT
#include "lib/base/util.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *checked(void *memory, size_t size)
{
	if (!memory) {
		tnr_log("out of memory: cannot allocate %zu bytes", size);
		abort();
	}
	return memory;
}

void *tnr_zalloc(size_t size)
{
	return checked(calloc(1, size ? size : 1), size);
}

void *tnr_realloc(void *old, size_t size)
{
	return checked(realloc(old, size ? size : 1), size);
}

char *tnr_format(const char *format, ...)
{
	va_list args;
	char *text;
	int size;

	va_start(args, format);
	size = vasprintf(&text, format, args);
	va_end(args);
	return checked(size < 0 ? NULL : text, strlen(format));
}

ssize_t tnr_read_file(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = 0, more = fd;

	while (fd >= 0 &&
	       (more = read(fd, text + length, size - 1 - length)) > 0)
		length += more;
	text[more < 0 ? 0 : length] = '\0';
	if (more < 0)
		length = -errno;
	if (fd >= 0)
		close(fd);
	return length;
}

bool tnr_env_is(const char *variable, const char *value)
{
	const char *found = getenv(variable);

	return found && !strcmp(found, value);
}
