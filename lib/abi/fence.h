/* SPDX-License-Identifier: MIT */
/*
 * Finds a channel's fence in its commands: a last store, which the hardware
 * makes only once all earlier work of that channel is done. Commands that are
 * not understood leave the channel without one.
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

/* Takes the next segment. NULL stands for one that cannot be read. */
void tnr_fence_follow(struct tnr_fence_finder *finder, const uint32_t *words,
		      size_t count);

#endif
