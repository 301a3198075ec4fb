// SPDX-License-Identifier: MIT
#include "forwarder/preload/lines.h"
#include "forwarder/preload/hook.h"

#include <fcntl.h>

bool tnr_lines_open(struct tnr_lines *lines, const char *path)
{
	lines->fd = tnr_syscall(SYS_open, path, O_RDONLY | O_CLOEXEC);
	lines->start = lines->end = 0;
	return lines->fd >= 0;
}

const char *tnr_lines_next(struct tnr_lines *lines)
{
	bool skipping = false;

	for (;;) {
		char *line = lines->text + lines->start;
		size_t left = lines->end - lines->start;
		char *newline = memchr(line, '\n', left);
		long size;

		if (newline) {
			*newline = '\0';
			lines->start += newline + 1 - line;
			if (!skipping)
				return line;
			skipping = false;
			continue;
		}

		if (left == sizeof(lines->text)) {
			skipping = true;
			left = 0;
		}
		memmove(lines->text, line, left);
		size = tnr_syscall(SYS_read, lines->fd, lines->text + left,
				   sizeof(lines->text) - left);
		if (size <= 0)
			return NULL;
		lines->start = 0;
		lines->end = left + size;
	}
}

void tnr_lines_close(struct tnr_lines *lines)
{
	tnr_syscall(SYS_close, lines->fd);
}
