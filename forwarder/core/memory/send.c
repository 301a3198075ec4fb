// SPDX-License-Identifier: MIT
/*
 * What the CPU wrote goes to the GPU host. The order matters: the rings' ends
 * are read first, so every write that came before a launch is found by the scan
 * that follows, and arrives before that launch's doorbell.
 */
#include "forwarder/core/memory/private.h"

static void close_restless(struct tnr_regions *regions)
{
	const struct tnr_watch_array *restless = &regions->dirty.restless;

	for (size_t i = 0; i < restless->count; i++)
		tnr_lease_close(&regions->dirty, restless->items[i]);
}

static void close_all(struct tnr_regions *regions)
{
	struct tnr_watch *watch;

	for_each_leased(watch, &regions->dirty)
		tnr_lease_close(&regions->dirty, watch);
}

static bool try_snapshot(struct tnr_regions *regions)
{
	tnr_dirty_protect_closing(regions);
	/* Not sooner, since I/O may keep a page open that was to be closed. */
	if (regions->sends_all)
		tnr_dirty_clothe(regions);
	return tnr_watch_set_snapshot(&regions->dirty);
}

/*
 * A thread that writes a long run pauses by itself, at its window's end. To stop
 * it sooner would send it back to the smallest window, at every launch.
 */
static bool will_pause_soon(const struct tnr_regions *regions)
{
	const struct tnr_watch_array *restless = &regions->dirty.restless;
	uint64_t now = tnr_now();

	for (size_t i = 0; i < restless->count; i++) {
		const struct tnr_region *region = restless->items[i]->region;

		if (now > region->granted_at + TNR_WINDOW_PATIENCE)
			return false;
	}
	return true;
}

/* A leased page is here only if I/O holds it, and no CPU can write it then. */
static bool snapshot_restless(struct tnr_regions *regions)
{
	const struct tnr_watch_array *restless = &regions->dirty.restless;
	struct tnr_port *port = regions->connection->port;
	struct tnr_transfer *transfers =
		tnr_zalloc(restless->count * sizeof(*transfers));
	uint8_t *space = tnr_realloc(NULL, restless->count * TNR_PAGE_SIZE +
						   TNR_LINE_SIZE);
	uint8_t *copies = space + -(uintptr_t)space % TNR_LINE_SIZE;
	size_t count = 0;
	bool consistent;

	for (size_t i = 0; i < restless->count; i++) {
		const struct tnr_watch *watch = restless->items[i];
		const struct tnr_region *region = watch->region;
		uint8_t *copy = copies + i * TNR_PAGE_SIZE;

		if (watch->lane == TNR_LANE_PINNED)
			transfers[count++] = (struct tnr_transfer){
				region->memory, watch->page, copy, NULL
			};
		else
			tnr_page->copy(copy, watch->live);
	}
	if (count)
		port->ops->transfer(port, transfers, count);
	consistent = tnr_watch_set_snapshot_from(&regions->dirty, copies);
	free(transfers);
	free(space);
	return consistent;
}

static bool only_pinned_are_restless(const struct tnr_regions *regions)
{
	const struct tnr_watch_array *restless = &regions->dirty.restless;

	for (size_t i = 0; i < restless->count; i++)
		if (restless->items[i]->lane != TNR_LANE_PINNED)
			return false;
	return true;
}

/* Writers that give no pause for a consistent snapshot are made to pause. */
static void take_snapshot(struct tnr_regions *regions)
{
	if (try_snapshot(regions))
		return;
	while (will_pause_soon(regions)) {
		regions->writer_runs = true;
		if (try_snapshot(regions))
			return;
	}
	if (!only_pinned_are_restless(regions)) {
		close_restless(regions);
		if (try_snapshot(regions))
			return;
	}
	while (only_pinned_are_restless(regions))
		if (snapshot_restless(regions))
			return;

	/* Each try takes in more pages, so this ends. */
	close_all(regions);
	if (!try_snapshot(regions))
		while (!snapshot_restless(regions))
			;
}

static void send_batch(struct tnr_regions *regions)
{
	struct tnr_watch_array *moved = &regions->dirty.moved;
	struct tnr_wire_commit commit = { 0 };

	regions->batches++;
	tnr_watch_array_sort(moved);
	for (size_t first = 0, end; first < moved->count; first = end) {
		const struct tnr_region *region = moved->items[first]->region;

		end = tnr_watch_run_end(moved, first, TNR_MAX_FRAME_PAGES);
		tnr_watch_set_send(&regions->dirty, regions->link,
				   tnr_region_is_flagless(region) ?
					   TNR_FRAME_FLAGLESS_PATCH :
					   TNR_FRAME_PATCH,
				   moved->items + first, end - first,
				   region->id, 0);
		for (size_t i = first; i < end; i++)
			tnr_unacked_add(regions, moved->items[i]);
	}
	tnr_link_send(regions->link, TNR_FRAME_COMMIT, &commit, sizeof(commit));

	tnr_dirty_renew_moved(regions);
	tnr_watch_set_clear(&regions->dirty);
	regions->connection->stats.batches_out++;
	regions->connection->active = true;
}

bool tnr_send_begin(struct tnr_regions *regions, bool all)
{
	uint64_t start = tnr_now();
	bool launched = regions->ops->prepare_work(regions->context);

	/* An idle GPU reads nothing before the next launch. */
	regions->dirty.skip_pinned = regions->gpu_idle && !launched;
	regions->sends_all = all || launched;
	tnr_turn_before_send(regions, launched);
	take_snapshot(regions);
	tnr_pace_scanned(&regions->connection->pace, start);
	return launched || regions->dirty.moved.count ||
	       regions->turn.state == TNR_TURN_ENDING ||
	       regions->dirty.closing.count;
}

void tnr_send_end(struct tnr_regions *regions)
{
	struct tnr_watch_array *closing = &regions->dirty.closing;

	tnr_watch_set_complete(&regions->dirty);
	for (size_t i = 0; i < closing->count; i++)
		if (closing->items[i]->lane == TNR_LANE_BARE)
			tnr_watch_set_touch_whole(&regions->dirty,
						  closing->items[i]);
	if (regions->dirty.moved.count)
		send_batch(regions);
	while (closing->count)
		tnr_dirty_remove(regions, closing->items[closing->count - 1]);
	tnr_turn_after_send(regions);
	regions->ops->start_work(regions->context);
}

void tnr_regions_send(struct tnr_regions *regions)
{
	tnr_send_begin(regions, true);
	tnr_send_end(regions);
}

uint32_t tnr_regions_batches(const struct tnr_regions *regions)
{
	return regions->batches;
}

/* Its fault then sends launches and window, while it fills the next. */
static bool awaits_writer(struct tnr_regions *regions)
{
	if (!regions->writer_runs || !regions->window_at)
		return false;
	regions->writer_runs = regions->connection->now <
			       regions->window_at + TNR_WINDOW_PATIENCE;
	return regions->writer_runs;
}

static void send_if_due(struct tnr_regions *regions)
{
	struct tnr_watch_set *dirty = &regions->dirty;
	bool launched = regions->ops->has_work(regions->context);

	if (!launched && !regions->dirty.closing.count &&
	    !tnr_watch_set_poll(dirty) &&
	    (regions->connection->now <
		     regions->connection->pace.slow_poll_at ||
	     tnr_watch_set_is_all_quick(dirty)))
		return;

	/* Flagless pages wait for whatever announces them. */
	if (tnr_send_begin(regions, false))
		tnr_send_end(regions);
	if (launched)
		tnr_lease_charge(dirty);
}

/* An upload buffer fills from its start, so a run is whole once its end changes. */
static bool is_filled(const struct tnr_page_state *run)
{
	const struct tnr_watch *last = run[TNR_MAX_FRAME_PAGES - 1].watch;
	const size_t at = TNR_PAGE_SIZE - TNR_LINE_SIZE;

	return last && !tnr_line_equal(last->live + at, last->twin + at);
}

/* Sends what has been put into it, while the rest is put in. */
static void follow_upload(struct tnr_region *region)
{
	struct tnr_regions *regions = region->regions;

	for (const struct tnr_page_state *run = region->states;
	     run + TNR_MAX_FRAME_PAGES <= region->states + region->pages;
	     run += TNR_MAX_FRAME_PAGES) {
		if (!is_filled(run))
			continue;
		for (int i = 0; i < TNR_MAX_FRAME_PAGES; i++)
			if (run[i].watch)
				tnr_watch_set_suspect(&regions->dirty,
						      run[i].watch);
		send_batch(regions);
	}
}

void tnr_send_poll(struct tnr_regions *regions)
{
	if (tnr_link_congested(regions->link) || awaits_writer(regions))
		return;
	for (size_t i = 0; i < regions->uploads.count; i++)
		follow_upload(regions->uploads.entries[i].value);
	tnr_lease_expire(&regions->dirty, regions->connection->now);
	send_if_due(regions);
	if (!tnr_turn_is_due(regions))
		return;
	tnr_regions_send(regions);
	if (tnr_turn_expire(regions))
		tnr_regions_send(regions);
}
