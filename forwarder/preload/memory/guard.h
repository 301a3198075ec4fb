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
	/* Gives all access for good, and wakes the threads that wait. */
	void (*detach)(const struct tnr_mapping *mapping);
	/* Makes all threads wait once a private mapping's pages have moved away. */
	int (*freeze)(const struct tnr_mapping *mapping);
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

/* Installs the handler alone, for pages that are hidden by mprotect(). */
void tnr_segv_install(void);
/* Lets the calling thread take the handler's faults, if it is in use. */
void tnr_segv_unblock(void);
/* The same, also for faults on the calling thread's own stack. */
void tnr_segv_use_other_stack(void);

enum tnr_trap {
	TNR_TRAP_WRITES,
	/* Any access to a page that has moved away; of anonymous memory or tmpfs. */
	TNR_TRAP_EMPTY,
	TNR_TRAP_EMPTY_FILE,
};

/* For the application's own memory. Without a userfaultfd, a trap fails. */
bool tnr_userfault_in_use(void);
int tnr_userfault_trap(uint64_t start, uint64_t size, enum tnr_trap trap);
/* Ends a trap. One whose mapping has been replaced needs only the second. */
void tnr_userfault_release(uint64_t start, uint64_t size);
void tnr_userfault_wake(uint64_t start, uint64_t size);

#endif
