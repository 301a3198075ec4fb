/* SPDX-License-Identifier: MIT */
#ifndef TNR_TEXT_H
#define TNR_TEXT_H

#include "lib/base/util.h"

static inline bool tnr_starts(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* Ends @text within its @size, and puts '?' for what is @unwanted or not printable ASCII. */
static inline void tnr_make_printable(char *text, size_t size,
				      const char *unwanted)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if (*text < ' ' || *text > '~' || strchr(unwanted, *text))
			*text = '?';
}

/* Into an array, as much as fits. */
#define tnr_copy_text(array, text) tnr_copy_within(array, sizeof(array), text)

static inline void tnr_copy_within(char *target, size_t size, const char *text)
{
	*(char *)mempcpy(target, text, tnr_min(strlen(text), size - 1)) = '\0';
}

#endif
