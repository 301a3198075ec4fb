// SPDX-License-Identifier: MIT
#include "forwarder/preload/lines.h"
#include "forwarder/preload/hook.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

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

long tnr_lines_number(const char *path, const char *start)
{
	struct tnr_lines lines;
	const char *line;
	long number = -1;

	if (!tnr_lines_open(&lines, path))
		return -1;
	while (number < 0 && (line = tnr_lines_next(&lines)))
		if (tnr_starts(line, start))
			number = strtol(line + strlen(start), NULL, 10);
	tnr_lines_close(&lines);
	return number;
}

long tnr_lines_walk(const char *path,
		    bool (*visit)(int folder, const char *name))
{
	int folder = tnr_syscall(SYS_open, path, O_RDONLY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[4096] = { 0 };
	const struct dirent64 *entry;
	bool done = false;
	long size, count = 0;

	while (!done && (size = tnr_syscall(SYS_getdents64, folder, entries,
					    sizeof(entries))) > 0) {
		for (long at = 0; !done && at < size; at += entry->d_reclen) {
			entry = (void *)(entries + at);
			if (entry->d_name[0] == '.')
				continue;
			count++;
			done = visit(folder, entry->d_name);
		}
	}
	tnr_syscall(SYS_close, folder);
	return count;
}

bool tnr_task_is_named(const char *task, const char *prefix)
{
	struct tnr_lines lines;
	char path[64];
	bool named;

	snprintf(path, sizeof(path), "%s/comm", task);
	if (!tnr_lines_open(&lines, path))
		return false;
	named = tnr_starts(tnr_lines_next(&lines) ?: "", prefix);
	tnr_lines_close(&lines);
	return named;
}
