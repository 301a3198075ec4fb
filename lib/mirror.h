/* SPDX-License-Identifier: MIT */
/*
 * The pages that one host watches for changes, each with its twin: the last
 * value that the other host was told of, or told us. The client watches what
 * the CPU may write, and gpud what the client may read.
 */
#ifndef TNR_MIRROR_H
#define TNR_MIRROR_H

#include "lib/crew.h"
#include "lib/link.h"
#include "lib/page.h"

#include <sys/queue.h>

enum tnr_lane {
	TNR_LANE_QUICK, /* polled in every turn */
	TNR_LANE_BULK, /* polled now and then */
	TNR_LANE_MANAGED, /* as bulk, but a look could move it off the GPU */
	TNR_LANE_DEVICE, /* as bulk, but very slow to read */
	TNR_LANE_PINNED, /* as bulk, with no end to its lease */
	TNR_LANES,
};

/* Little pinned memory is likely a mailbox, and is cheap to poll. */
static inline enum tnr_lane tnr_pinned_lane(uint64_t pages)
{
	return pages <= 4 ? TNR_LANE_QUICK : TNR_LANE_PINNED;
}

struct tnr_watch {
	TAILQ_ENTRY(tnr_watch) entry;
	uint8_t *live, *twin;
	/* Batches go in the order of @rank, which tells regions apart. */
	uint64_t rank;
	void *region;
	uint32_t page;
	enum tnr_lane lane;
	/* The last pass of tnr_mirror_settle() to leave it out. */
	uint32_t excused;
	/* Holds data alone, so it is scanned once, after all that may announce it. */
	bool flagless;
	/* It is in the next batch; and the last scan found it changed. */
	bool moved, changed;
	/* Still changing when tnr_mirror_settle() gave up. */
	bool restless;

	/* The lease ends at @expires, or after @credit quiet batches if not 0. */
	uint32_t credit, quiet_batches;
	uint64_t term, expires;
	/* It has ended, and the watch goes with the next batch. */
	bool closed;
	/* It has moved, but only tnr_mirror_send() will find out how. */
	bool unread;

	/* gpud: send changes; the client waits for it, and has what @known says. */
	bool push, fresh, has_known;
	/* The few lines that its last batches changed, which are polled the most. */
	uint64_t hot_lines;
	struct tnr_hash known;

	/* What the twin took in since the last batch. */
	struct tnr_changes *changes;
} __attribute__((aligned(TNR_LINE_SIZE)));

/* Data goes before the semaphores that may announce it. */
static inline uint64_t tnr_region_rank(uint32_t id, uint32_t flags)
{
	return (uint64_t)(flags & TNR_REGION_FLAGS) << 32 | id;
}

struct tnr_watch_array {
	struct tnr_watch **items;
	size_t count, capacity;
};

#define TNR_LIVELY_PAGES 4

struct tnr_mirror {
	struct tnr_crew crew;
	TAILQ_HEAD(, tnr_watch) lanes[TNR_LANES];
	size_t counts[TNR_LANES];
	/* The quick pages that changed last, which are polled the most. */
	struct tnr_watch *lively[TNR_LIVELY_PAGES];
	unsigned int next_lively, polls;
	/* None of these may be removed before the fill, or the clear. */
	struct tnr_watch_array unfilled;
	struct tnr_watch_array moved;
	struct tnr_watch_array restless, others, waiting;
	uint32_t pass;

	/* Watches come from slabs. The idle ones from @cold on have resident twins. */
	struct tnr_buffer slabs;
	struct tnr_watch_array idle;
	size_t cold;
};

void tnr_mirror_init(struct tnr_mirror *mirror);
/* Every watch must have been removed. */
void tnr_mirror_free(struct tnr_mirror *mirror);

/* The twin starts as zeros, or else as a copy that tnr_mirror_fill() makes. */
struct tnr_watch *tnr_mirror_add(struct tnr_mirror *mirror, enum tnr_lane lane,
				 uint8_t *live, bool zero);
void tnr_mirror_fill(struct tnr_mirror *mirror);
void tnr_mirror_remove(struct tnr_mirror *mirror, struct tnr_watch *watch);
size_t tnr_mirror_count(const struct tnr_mirror *mirror);

static inline bool tnr_mirror_is_all_quick(const struct tnr_mirror *mirror)
{
	return tnr_mirror_count(mirror) == mirror->counts[TNR_LANE_QUICK];
}

/* Looks at a few quick pages. If one has moved, a batch must follow. */
bool tnr_mirror_poll(struct tnr_mirror *mirror);

/* Counts @watch as moved, changed or not. */
void tnr_mirror_touch(struct tnr_mirror *mirror, struct tnr_watch *watch);
/* The same for a flagless one, which tnr_mirror_send() is then to compare. */
void tnr_mirror_suspect(struct tnr_mirror *mirror, struct tnr_watch *watch);

/*
 * These two bring all twins up to date. If the first returns true they are a
 * consistent snapshot: with each write they hold every write that happened
 * before it. Otherwise that is true of the pages that are not restless.
 *
 * The first fixes the snapshot's moment. It leaves the closed and the flagless
 * pages to the second, which may come later, and after other watches are added.
 * If many of those have changed, the second leaves them unread, so that the
 * first of them can be on their way while the last are compared.
 */
bool tnr_mirror_settle(struct tnr_mirror *mirror);
void tnr_mirror_complete(struct tnr_mirror *mirror);

/* Whether @next is the page after @watch, in the same region. */
bool tnr_watch_precedes(const struct tnr_watch *watch,
			const struct tnr_watch *next);
/* Sends the changes of a run of @count pages as one PATCH. */
void tnr_mirror_send(struct tnr_mirror *mirror, struct tnr_link *link,
		     struct tnr_watch *const *run, size_t count,
		     uint32_t region, uint32_t ack);
/* Forgets the changes, once they are sent. */
void tnr_mirror_clear(struct tnr_mirror *mirror);

void tnr_watch_array_add(struct tnr_watch_array *array,
			 struct tnr_watch *watch);
/* Into the order of a batch. */
void tnr_watch_array_sort(struct tnr_watch_array *array);
/* The end of the run of at most @limit adjacent pages from item @first. */
size_t tnr_watch_run_end(const struct tnr_watch_array *array, size_t first,
			 size_t limit);

#endif
