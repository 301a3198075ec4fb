/* SPDX-License-Identifier: MIT */
/*
 * Reads /proc without stdio: an application thread can hold its locks while it
 * waits for the session thread.
 */
#ifndef TNR_PRELOAD_LINES_H
#define TNR_PRELOAD_LINES_H

#include "lib/base/util.h"

struct tnr_lines {
	int fd;
	size_t start;
	size_t end;
	/* Room for a path, and what /proc puts before it. */
	char text[4096 + 256];
};

bool tnr_lines_open(struct tnr_lines *lines, const char *path);
/* Returns the next line without its newline, or NULL. Skips one too long. */
const char *tnr_lines_next(struct tnr_lines *lines);
void tnr_lines_close(struct tnr_lines *lines);

/* The number after @start, on the first line of @path that has it; or -1. */
long tnr_lines_number(const char *path, const char *start);
/* Visits a folder's entries until @visit returns true. Returns their count. */
long tnr_lines_walk(const char *path,
		    bool (*visit)(int folder, const char *name));
/* @task is a thread's folder. Ours have their name from the session thread. */
bool tnr_task_is_named(const char *task, const char *prefix);

#endif
