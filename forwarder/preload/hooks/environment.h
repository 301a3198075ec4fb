/* SPDX-License-Identifier: MIT */
/*
 * What "tnr-vgpu run" put in the environment. A child that lacked it would use
 * this machine's GPUs. None of this calls malloc() or, once our constructor has
 * run, writes to anything but the stack: the caller may be a child of vfork().
 */
#ifndef TNR_PRELOAD_ENVIRONMENT_H
#define TNR_PRELOAD_ENVIRONMENT_H

#include "lib/base/util.h"

#include <alloca.h>

/* An environment for a child, and what it lacks. */
struct tnr_environment {
	char *const *given;
	size_t count;
	/* The lists as given, each NULL unless ours must be added to it. */
	const char *preloads, *folders;
	const char *our_folder;
	/* The room that completing it takes; 0 if it lacks nothing. */
	size_t size;
};

/* @given may be NULL. Returns the size. */
size_t tnr_environment_examine(struct tnr_environment *environment,
			       char *const *given);
/* These build a list in @room: of what is missing or changes, and of all. */
char **tnr_environment_changes(const struct tnr_environment *environment,
			       void *room);
char **tnr_environment_complete(const struct tnr_environment *environment,
				void *room);

/* @list itself, or a complete one that lasts until the caller returns. */
#define tnr_environment_for_child(list)                                \
	({                                                             \
		struct tnr_environment lacking;                        \
		size_t size = tnr_environment_examine(&lacking, list); \
		void *room = size ? alloca(size) : NULL;               \
                                                                       \
		room ? tnr_environment_complete(&lacking, room) :      \
		       lacking.given;                                  \
	})

#endif
