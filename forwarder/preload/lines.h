/* SPDX-License-Identifier: MIT */
/*
 * Reads a file by lines, without stdio: an application thread can hold its
 * locks while it waits for the session thread.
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

#endif
