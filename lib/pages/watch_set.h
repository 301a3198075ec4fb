/* SPDX-License-Identifier: MIT */
/*
 * The pages that one host watches for changes, each with its twin: the last
 * value that the other host was told of, or told us. The client watches what
 * the CPU may write, and gpud what the client may read.
 */
#ifndef TNR_WATCH_SET_H
#define TNR_WATCH_SET_H

#include "lib/pages/helpers.h"
#include "lib/link/link.h"
#include "lib/pages/watch.h"

struct tnr_watch_set {
	struct tnr_helpers helpers;
	TAILQ_HEAD(, tnr_watch) lanes[TNR_LANES];
	size_t counts[TNR_LANES];
	/* The quick pages that changed last, which are polled the most. */
	struct tnr_watch *lively[TNR_LIVELY_PAGES];
	unsigned int next_lively;
	/* None of these may be removed before the fill, or the clear. */
	struct tnr_watch_array unfilled;
	struct tnr_watch_array moved;
	struct tnr_watch_array restless, others, waiting;
	uint32_t pass;
	/* The GPU is idle, so the pinned lane has no writer, or no reader. */
	bool skip_pinned;
	/* The watches whose leases have ended, and when another may. */
	struct tnr_watch_array closing;
	uint64_t next_expiry;
	struct tnr_watch_pool pool;
};

void tnr_watch_set_init(struct tnr_watch_set *set);
/* Every watch must have been removed. */
void tnr_watch_set_free(struct tnr_watch_set *set);

/* The twin starts as zeros, or else as a copy that tnr_watch_set_fill() makes. */
struct tnr_watch *tnr_watch_set_add(struct tnr_watch_set *set,
				    enum tnr_lane lane, uint8_t *live,
				    bool zero);
void tnr_watch_set_fill(struct tnr_watch_set *set);
/* Moves a bare watch to the bulk lane. Its twin is made by the same. */
void tnr_watch_set_clothe(struct tnr_watch_set *set, struct tnr_watch *watch);
void tnr_watch_set_remove(struct tnr_watch_set *set, struct tnr_watch *watch);
/* Of the bare pages, and those that a snapshot looks at. */
size_t tnr_watch_set_count(const struct tnr_watch_set *set);

static inline bool tnr_watch_set_is_all_quick(const struct tnr_watch_set *set)
{
	return tnr_watch_set_count(set) == set->counts[TNR_LANE_QUICK];
}

/* Looks at a few quick pages. If one has moved, a batch must follow. */
bool tnr_watch_set_poll(struct tnr_watch_set *set);

/* Counts @watch as moved, changed or not. */
void tnr_watch_set_touch(struct tnr_watch_set *set, struct tnr_watch *watch);
/* The same, and as changed in every byte. */
void tnr_watch_set_touch_whole(struct tnr_watch_set *set,
			       struct tnr_watch *watch);
/* The same for a flagless one, which tnr_watch_set_send() is then to compare. */
void tnr_watch_set_suspect(struct tnr_watch_set *set, struct tnr_watch *watch);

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
bool tnr_watch_set_snapshot(struct tnr_watch_set *set);
void tnr_watch_set_complete(struct tnr_watch_set *set);
/*
 * After a snapshot that failed, and with its result: takes @copies, which are of
 * the restless pages at one instant, and makes restless all else that has moved.
 */
bool tnr_watch_set_snapshot_from(struct tnr_watch_set *set,
				 const uint8_t *copies);

/* Sends the changes of a run of @count pages as one frame of @type. */
void tnr_watch_set_send(struct tnr_watch_set *set, struct tnr_link *link,
			uint32_t type, struct tnr_watch *const *run,
			size_t count, uint32_t region, uint32_t ack);
/* Forgets the changes, once they are sent. */
void tnr_watch_set_clear(struct tnr_watch_set *set);

/* lease.c */
#define for_each_leased(watch, set)                        \
	for (int lane = 0; lane < TNR_LANE_PINNED; lane++) \
		TAILQ_FOREACH(watch, &(set)->lanes[lane], entry)

void tnr_lease_renew(struct tnr_watch_set *set, struct tnr_watch *watch,
		     uint64_t expires);
void tnr_lease_close(struct tnr_watch_set *set, struct tnr_watch *watch);
void tnr_lease_reopen(struct tnr_watch_set *set, struct tnr_watch *watch);
/* These close the leases that are out of time; and, for a batch, of credit. */
void tnr_lease_expire(struct tnr_watch_set *set, uint64_t now);
void tnr_lease_charge(struct tnr_watch_set *set);

#endif
