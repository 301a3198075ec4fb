/* SPDX-License-Identifier: MIT */
/*
 * The pages that one host watches for changes, each with its twin: the last
 * value that the other host was told of, or told us. The client watches what
 * the CPU may write, and gpud what the client may read.
 */
#ifndef TNR_MIRROR_H
#define TNR_MIRROR_H

#include "lib/pages/helpers.h"
#include "lib/link/link.h"
#include "lib/pages/watch.h"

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
	struct tnr_watch_pool pool;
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

/* Sends the changes of a run of @count pages as one PATCH. */
void tnr_mirror_send(struct tnr_mirror *mirror, struct tnr_link *link,
		     struct tnr_watch *const *run, size_t count,
		     uint32_t region, uint32_t ack);
/* Forgets the changes, once they are sent. */
void tnr_mirror_clear(struct tnr_mirror *mirror);

#endif
