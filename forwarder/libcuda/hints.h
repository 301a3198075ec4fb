/* SPDX-License-Identifier: MIT */
/*
 * All that is known of libcuda's habits, beyond the driver's ABI. This part only
 * gives hints: it sends nothing and changes nothing. A hint may choose speed, but
 * never a value, so each is either harmless if wrong, or is checked.
 */
#ifndef TNR_HINTS_H
#define TNR_HINTS_H

#include "lib/abi/machine.h"
#include "lib/abi/object.h"
#include "uapi/tnr_wire.h"

/* On the driver branches where these habits have been seen, or by TNR_HINTS. */
bool tnr_hints_apply(const struct tnr_abi *abi);

/* Starts the name of its pool of IPC events: semaphores with one writer each. */
#define TNR_HINT_IPC_EVENT_FILE "cuda.shm."

/* It opens a node afresh for each mapping and event, but UVM only twice. */
static inline bool tnr_hint_reopens(uint32_t node)
{
	return node != TNR_NODE_UVM;
}

/* ---- buffers.c ---- */

enum tnr_memory_use {
	TNR_USE_UNKNOWN,
	/* A pushbuffer, an upload buffer, or the application's. */
	TNR_USE_WRITE_COMBINED,
	TNR_USE_SEMAPHORES,
	TNR_USE_COUNTERS,
};

/* For the parameters of NV01_MEMORY_SYSTEM. */
enum tnr_memory_use tnr_hint_memory_use(const void *params);

/* Whether the memory in which @channel's first commands lie is a pushbuffer. */
bool tnr_hint_is_pushbuffer(const struct tnr_object *channel,
			    enum tnr_memory_use use, uint64_t pages);

/*
 * For a word that is stored before a launch: the value that shows the grid's end,
 * or 0. libcuda's own waits for a kernel rest on the same word and value.
 */
uint32_t tnr_hint_grid_end(enum tnr_memory_use use, uint32_t stored);

/* Whether its macros on @channel are only fills, which its own counter covers. */
bool tnr_hint_knows_macros(const struct tnr_object *channel);

/* Regions by id, or 0. */
struct tnr_copy_buffers {
	uint32_t upload, download;
};

struct tnr_new_region {
	uint32_t id, pages;
	enum tnr_memory_use use;
	bool registered;
};

/*
 * Takes each ioctl that succeeded, and the region that it made, or zeros.
 * @searches starts as zeros, and has values to free.
 */
struct tnr_copy_buffers
tnr_hint_copy_buffers(struct tnr_map *searches, uint32_t thread,
		      const struct tnr_plan *plan,
		      const struct tnr_new_region *region);

/* Starts zeroed. */
struct tnr_staging_search {
	uint32_t thread;
	bool has_channel;
	unsigned int left;
};

/* For each ioctl that succeeds: whether it has made a checkpoint's copy buffer. */
bool tnr_hint_is_staging(struct tnr_staging_search *search,
			 const struct tnr_object_tree *objects, uint32_t thread,
			 const struct tnr_plan *plan);

/* ---- prefetch.c ---- */

/* Controls that go with an ioctl on @file; later, with their answers. */
struct tnr_prefetch {
	uint32_t file;
	unsigned int count;
	struct tnr_plan plans[TNR_MAX_PREFETCHED];
};

/* The queries that will follow @plan, an ioctl on the control node. */
void tnr_prefetch_choose(struct tnr_prefetch *prefetch,
			 const struct tnr_object_tree *objects,
			 const struct tnr_plan *plan, uint32_t file);
/* Moves those that the rest of a reply answers to @answers. 0 or -EPROTO. */
int tnr_prefetch_read(struct tnr_prefetch *answers,
		      struct tnr_prefetch *prefetch, struct tnr_reader *frame);
/* Returns a bit for each piece that an answer has filled, or 0 with none. */
unsigned int tnr_prefetch_answer(const struct tnr_prefetch *answers,
				 struct tnr_plan *plan, uint32_t file);
void tnr_prefetch_free(struct tnr_prefetch *prefetch);

#endif
