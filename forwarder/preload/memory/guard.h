/* SPDX-License-Identifier: MIT */
/*
 * A guard enforces access on the application's mappings of our memory. It may
 * give less than a page's access at any time: tnr_memory_fault() then has it
 * grant the rest, without the core. Pages are counted from the memory's start.
 */
#ifndef TNR_PRELOAD_GUARD_H
#define TNR_PRELOAD_GUARD_H

#include "forwarder/preload/memory/memory.h"

struct tnr_guard {
	/* Takes all access from a new mapping. Returns 0 or a negative errno. */
	int (*attach)(const struct tnr_mapping *mapping);
	/* The memory still records the old access. Neither of them is LOST. */
	void (*change)(const struct tnr_mapping *mapping, uint64_t first,
		       uint64_t count, enum tnr_access access);
	/* Gives pages the access that they are recorded to have. */
	void (*grant)(const struct tnr_mapping *mapping, uint64_t first,
		      uint64_t count, enum tnr_access access);
	/* Applies a new protection of the mapping. Returns 0 or -errno. */
	int (*reprotect)(const struct tnr_mapping *mapping);
	/* Has a thread that tnr_memory_fault() was told of try again. */
	void (*wake)(uint64_t address, struct tnr_request *request);
	/* Whether a system call waits for access, instead of failing. */
	bool serves_kernel;
};

/* Returns NULL where userfaultfd is forbidden or too old. */
const struct tnr_guard *tnr_userfault_create(struct tnr_loop *loop,
					     bool serve_kernel);
const struct tnr_guard *tnr_segv_create(void);

/* Lets the calling thread take the faults of that guard, if it is in use. */
void tnr_segv_unblock(void);

#endif
