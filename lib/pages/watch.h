/* SPDX-License-Identifier: MIT */
/* A page that is watched for changes; lists of them; and their memory. */
#ifndef TNR_WATCH_H
#define TNR_WATCH_H

#include "lib/base/buffer.h"
#include "lib/pages/page.h"
#include "uapi/tnr_wire.h"

#include <sys/queue.h>

enum tnr_lane {
	TNR_LANE_BARE, /* has no twin while the GPU is idle, and is never scanned */
	TNR_LANE_QUICK, /* polled in every turn */
	TNR_LANE_BULK, /* polled now and then */
	TNR_LANE_MANAGED, /* as bulk, but a look could move it off the GPU */
	TNR_LANE_DEVICE, /* as bulk, but very slow to read */
	TNR_LANE_PINNED, /* as bulk, with no end to its lease */
	TNR_LANES,
};

struct tnr_watch {
	TAILQ_ENTRY(tnr_watch) entry;
	uint8_t *live, *twin;
	/* Batches go in the order of @rank, which tells regions apart. */
	uint64_t rank;
	void *region;
	uint32_t page;
	enum tnr_lane lane;
	/* The last pass of tnr_watch_set_snapshot() to leave it out. */
	uint32_t skipped;
	/* Holds data alone, so it is scanned once, after all that may announce it. */
	bool flagless;
	/* It is in the next batch; and the last scan found it changed. */
	bool moved, changed;
	/* Still changing when tnr_watch_set_snapshot() gave up. */
	bool restless;

	/* The lease ends at @expires, or after @credit quiet batches if not 0. */
	uint32_t credit, quiet_batches;
	uint64_t term, expires;
	/* It has ended, and the watch goes with the next batch. */
	bool closed;
	/* It has moved, but only tnr_watch_set_send() will find out how. */
	bool unread;

	/* gpud: send changes; the client waits for it, and has what @known says. */
	bool push, fresh, has_known;
	union {
		struct tnr_hash known;
		/* The client: as it was when the page became writable. */
		uint64_t last_word;
	};

	/* What the twin took in since the last batch. */
	struct tnr_changes *changes;
} __attribute__((aligned(TNR_LINE_SIZE)));

/* What the other host is to be told that the page holds. */
static inline const uint8_t *tnr_watch_content(const struct tnr_watch *watch)
{
	return watch->lane == TNR_LANE_BARE ? watch->live : watch->twin;
}

/* Data goes before the semaphores that may announce it. */
static inline uint64_t tnr_region_rank(uint32_t id, uint32_t flags)
{
	return (uint64_t)(flags & TNR_REGION_FLAGS) << 32 | id;
}

struct tnr_watch_array {
	struct tnr_watch **items;
	size_t count, capacity;
};

/* Whether @next is the page after @watch, in the same region. */
bool tnr_watch_precedes(const struct tnr_watch *watch,
			const struct tnr_watch *next);

void tnr_watch_array_add(struct tnr_watch_array *array,
			 struct tnr_watch *watch);
/* Into the order of a batch. */
void tnr_watch_array_sort(struct tnr_watch_array *array);
/* The end of the run of at most @limit adjacent pages from item @first. */
size_t tnr_watch_run_end(const struct tnr_watch_array *array, size_t first,
			 size_t limit);

/* Starts as zeros. The idle watches from @cold on have resident twins. */
struct tnr_watch_pool {
	struct tnr_buffer slabs;
	struct tnr_watch_array idle;
	size_t cold;
};

/* Only its twin and its changes, of which there are none, are set. */
struct tnr_watch *tnr_watch_take(struct tnr_watch_pool *pool);
/* It must have no changes. */
void tnr_watch_give(struct tnr_watch_pool *pool, struct tnr_watch *watch);
void tnr_watch_pool_free(struct tnr_watch_pool *pool);

#endif
