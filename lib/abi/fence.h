/* SPDX-License-Identifier: MIT */
/*
 * Finds a channel's fence in its commands: a last store, which the hardware
 * makes only once it has carried out all the others. Commands that are not
 * understood leave the channel without one.
 *
 * To launch a grid is only to start it, so a grid may outlast the fence.
 */
#ifndef TNR_FENCE_H
#define TNR_FENCE_H

#include "lib/base/util.h"

struct tnr_fence {
	uint64_t address;
	uint32_t value;
};

/* Starts as zeros. */
struct tnr_fence_finder {
	/* The last store of that kind. Its address is 0 if work has followed. */
	struct tnr_fence fence;
	/* No command follows it. */
	bool is_last;
	/* The channel itself has since waited for it. */
	bool awaited;
};

#define TNR_MAX_LAUNCH_STORES 32

/* What one segment may leave running. */
struct tnr_launches {
	/* It has a command that might launch, such as a macro; one that does. */
	bool possible, certain;
	/* The single words that it stores before its last launch, or none. */
	unsigned int store_count;
	struct tnr_fence stores[TNR_MAX_LAUNCH_STORES];
};

/* Takes the next segment. NULL stands for one that cannot be read. */
void tnr_fence_follow(struct tnr_fence_finder *finder, const uint32_t *words,
		      size_t count, struct tnr_launches *launches);

#endif
