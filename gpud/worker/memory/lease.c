// SPDX-License-Identifier: MIT
/*
 * A page that the client may read must be compared before every batch. So it
 * is lent for a limited time, and what the CPU is not using costs nothing.
 */
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"

#include <errno.h>

void tnr_lease_end_closed(struct tnr_worker *worker)
{
	struct tnr_watch_array *closing = &worker->watched.closing;
	struct tnr_watch **items = closing->items;

	tnr_watch_array_sort(closing);
	for (size_t first = 0, end; first < closing->count; first = end) {
		struct tnr_real_region *region = items[first]->region;
		struct tnr_wire_pages run = { region->id, items[first]->page, 0,
					      0 };

		end = tnr_watch_run_end(closing, first, SIZE_MAX);
		run.count = end - first;
		tnr_link_send(&worker->link, TNR_FRAME_STALE, &run,
			      sizeof(run));
	}
	while (closing->count)
		tnr_real_region_unwatch(worker, items[closing->count - 1]);
}

/* Ends the oldest leases of @lane, to make room for @count more. */
static void make_room(struct tnr_worker *worker, enum tnr_lane lane,
		      size_t count)
{
	size_t limit = lane == TNR_LANE_QUICK ? TNR_MAX_QUICK_LENT :
						TNR_MAX_BULK_LENT;
	struct tnr_watch *watch;

	if (lane == TNR_LANE_PINNED ||
	    worker->watched.counts[lane] + count <= limit)
		return;
	TAILQ_FOREACH(watch, &worker->watched.lanes[lane], entry) {
		if (worker->watched.closing.count == count)
			break;
		tnr_lease_close(&worker->watched, watch);
	}
	tnr_lease_end_closed(worker);
}

void tnr_lease_clothe(struct tnr_worker *worker)
{
	struct tnr_watch_set *set = &worker->watched;
	struct tnr_watch *watch;

	if (!set->counts[TNR_LANE_BARE])
		return;
	make_room(worker, TNR_LANE_BULK, set->counts[TNR_LANE_BARE]);
	while ((watch = TAILQ_FIRST(&set->lanes[TNR_LANE_BARE])))
		tnr_watch_set_clothe(set, watch);
	tnr_watch_set_fill(set);
}

/* Then nothing writes registered memory before a launch, a call or a TURN_END. */
static bool stands_still(struct tnr_worker *worker)
{
	if (worker->job_count || tnr_ahead_is_busy(&worker->ahead))
		return false;
	return worker->turn.held ||
	       (!worker->channels.paused && !worker->channels.waiting &&
		!tnr_channels_are_running(worker));
}

static enum tnr_lane choose_lane(struct tnr_worker *worker,
				 const struct tnr_real_region *region,
				 const struct tnr_wire_fetch *fetch)
{
	if (fetch->flags & TNR_FETCH_KEEP)
		return TNR_LANE_PINNED;
	/* A semaphore pool is mapped as managed memory is, but never moves. */
	if (region->backing == TNR_BACKING_MANAGED &&
	    !(region->flags & TNR_REGION_FLAGS))
		return TNR_LANE_MANAGED;
	if (region->backing == TNR_BACKING_DEVICE)
		return TNR_LANE_DEVICE;
	if (fetch->flags & TNR_FETCH_QUICK)
		return TNR_LANE_QUICK;
	if (region->backing == TNR_BACKING_ANONYMOUS &&
	    !(fetch->flags & TNR_FETCH_FLAGLESS) && stands_still(worker))
		return TNR_LANE_BARE;
	return TNR_LANE_BULK;
}

static bool watches_any(const struct tnr_real_region *region, uint32_t first,
			uint32_t count)
{
	while (count && !region->watches[first + count - 1])
		count--;
	return count;
}

int tnr_lease_keep(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_pages *run =
		tnr_reader_get(frame, struct tnr_wire_pages);
	struct tnr_real_region *region =
		run ? tnr_real_region_find(worker, run->region, run->first,
					   run->count) :
		      NULL;

	if (!region || region->backing != TNR_BACKING_ANONYMOUS ||
	    watches_any(region, run->first, run->count))
		return -EPROTO;
	for (uint32_t i = 0; region->base && i < run->count; i++)
		tnr_real_region_watch(worker, region, run->first + i,
				      TNR_LANE_PINNED)
			->push = true;
	tnr_watch_set_fill(&worker->watched);
	return 0;
}

int tnr_lease_fetch(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_fetch *fetch =
		tnr_reader_get(frame, struct tnr_wire_fetch);
	const struct tnr_hash *hashes = NULL;
	struct tnr_real_region *region;
	enum tnr_lane lane;

	if (!fetch || fetch->count > TNR_MAX_FETCH_PAGES || !fetch->lease_us)
		return -EPROTO;
	region = tnr_real_region_find(worker, fetch->region, fetch->first,
				      fetch->count);
	if (!region || region->flags & TNR_REGION_USERMODE ||
	    (fetch->flags & TNR_FETCH_KEEP &&
	     watches_any(region, fetch->first, fetch->count)))
		return -EPROTO;
	if (fetch->flags & TNR_FETCH_HASHES) {
		hashes = tnr_reader_take(frame, fetch->count * sizeof(*hashes));
		if (!hashes)
			return -EPROTO;
	}
	if (!region->base) {
		struct tnr_wire_pages run = { region->id, fetch->first,
					      fetch->count, 0 };

		tnr_link_send(&worker->link, TNR_FRAME_LOST, &run, sizeof(run));
		return 0;
	}

	if (tnr_receive_holds(worker, region->id, fetch->first, fetch->count))
		tnr_receive_held(worker);
	lane = choose_lane(worker, region, fetch);
	make_room(worker, lane, fetch->count);
	for (uint32_t i = 0; i < fetch->count; i++) {
		struct tnr_watch *watch = region->watches[fetch->first + i];

		if (!watch)
			watch = tnr_real_region_watch(worker, region,
						      fetch->first + i, lane);
		watch->fresh = true;
		watch->push = fetch->flags & TNR_FETCH_PUSH;
		watch->flagless = fetch->flags & TNR_FETCH_FLAGLESS;
		watch->term = watch->lane == TNR_LANE_PINNED ?
				      0 :
				      fetch->lease_us * TNR_US;
		watch->credit = fetch->credit;
		watch->has_known = hashes;
		if (hashes)
			watch->known = hashes[i];
		tnr_watch_set_touch(&worker->watched, watch);
	}
	tnr_watch_set_fill(&worker->watched);
	worker->fresh_pages += fetch->count;
	return 0;
}

int tnr_lease_forget(struct tnr_worker *worker, uint32_t type,
		     struct tnr_reader *frame)
{
	const struct tnr_wire_pages *run =
		tnr_reader_get(frame, struct tnr_wire_pages);
	struct tnr_real_region *region;

	if (!run || run->count > TNR_MAX_BULK_LENT)
		return -EPROTO;
	region = tnr_real_region_find(worker, run->region, run->first,
				      run->count);
	if (!region)
		return -EPROTO;
	for (uint32_t i = 0; i < run->count; i++) {
		struct tnr_watch *watch = region->watches[run->first + i];

		if (!watch)
			continue;
		if (type == TNR_FRAME_UNKEEP)
			watch->term = 1;
		tnr_lease_close(&worker->watched, watch);
	}
	tnr_lease_end_closed(worker);
	return 0;
}

/* Comparing a managed page that the GPU has taken would pull it back. */
static void close_departed(struct tnr_worker *worker)
{
	struct tnr_watch *next =
		TAILQ_FIRST(&worker->watched.lanes[TNR_LANE_MANAGED]);

	while (next) {
		struct tnr_watch *run[TNR_MAX_FETCH_PAGES];
		bool resident[ARRAY_SIZE(run)];
		size_t count = 0;

		do {
			run[count++] = next;
			next = TAILQ_NEXT(next, entry);
		} while (next && count < ARRAY_SIZE(run) &&
			 tnr_watch_precedes(run[count - 1], next));

		tnr_driver_resident(run[0]->live, count, resident);
		for (size_t i = 0; i < count; i++)
			if (!resident[i])
				tnr_lease_close(&worker->watched, run[i]);
	}
}

void tnr_lease_end_costly(struct tnr_worker *worker)
{
	struct tnr_watch *watch;

	close_departed(worker);
	/* Comparing video memory takes longer than fetching it again. */
	TAILQ_FOREACH(watch, &worker->watched.lanes[TNR_LANE_DEVICE], entry)
		if (!watch->push)
			tnr_lease_close(&worker->watched, watch);
	tnr_lease_end_closed(worker);
}
