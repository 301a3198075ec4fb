// SPDX-License-Identifier: MIT
/*
 * What the GPU wrote reaches the client. A batch accounts for every page that
 * the client may read: each is found unchanged, is patched, or goes stale.
 */
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/* For a writer that no pause stops, such as the driver, to rest in. */
#define SNAPSHOT_TIME TNR_SECOND

static uint32_t read_register(const struct tnr_real_region *usermode,
			      uint32_t offset)
{
	return *(volatile uint32_t *)(usermode->base + offset);
}

static void send_word(struct tnr_worker *worker,
		      const struct tnr_real_region *region, uint32_t offset,
		      uint32_t value)
{
	struct tnr_wire_word word = { region->id, value, offset };

	tnr_link_send(&worker->link, TNR_FRAME_WORD, &word, sizeof(word));
}

/* libcuda checks this count after a wait, so it must not lag the completion. */
void tnr_send_error_counts(struct tnr_worker *worker)
{
	for (size_t i = 0; i < worker->usermodes.count; i++) {
		struct tnr_real_region *usermode =
			worker->usermodes.entries[i].value;
		uint32_t errors;

		if (!(usermode->flags & TNR_REGION_ERRORS))
			continue;
		errors = read_register(usermode, NV_USERMODE_ERRORS);
		if (errors != usermode->errors)
			send_word(worker, usermode, NV_USERMODE_ERRORS, errors);
		usermode->errors = errors;
	}
}

/* The client's own clock fills the time between two of these. */
void tnr_send_clocks(struct tnr_worker *worker)
{
	for (size_t i = 0; i < worker->usermodes.count; i++) {
		const struct tnr_real_region *usermode =
			worker->usermodes.entries[i].value;
		struct tnr_wire_clock clock = { .region = usermode->id };

		if (!(usermode->flags & TNR_REGION_ERRORS))
			continue;
		clock.time = tnr_driver_clock(usermode->base);
		tnr_link_send(&worker->link, TNR_FRAME_CLOCK, &clock,
			      sizeof(clock));
	}
	worker->clock_at = worker->now + TNR_PING_SECONDS * TNR_SECOND;
}

static bool owes_idle(const struct tnr_worker *worker)
{
	return worker->idle_submits != worker->channels.submits;
}

static bool is_known_idle(const struct tnr_worker *worker)
{
	return worker->watched.skip_pinned && !worker->channels.waiting &&
	       !worker->channels.paused;
}

static void put_idle(struct tnr_worker *worker)
{
	const struct tnr_wire_idle idle = { .submits =
						    worker->channels.submits };

	worker->idle_submits = idle.submits;
	tnr_link_send(&worker->link, TNR_FRAME_IDLE, &idle, sizeof(idle));
}

bool tnr_send_idle(struct tnr_worker *worker)
{
	const struct tnr_wire_commit commit = { .ack = worker->batches };

	if (!worker->watched.counts[TNR_LANE_PINNED] || !owes_idle(worker))
		return false;
	if (!is_known_idle(worker) ||
	    worker->now < worker->channels.rung_at + TNR_IDLE_TIME)
		return true;
	put_idle(worker);
	tnr_link_send(&worker->link, TNR_FRAME_COMMIT, &commit, sizeof(commit));
	return false;
}

static void check_known(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];
	struct tnr_hash hash;

	if (!watch->has_known)
		return;
	hash = tnr_page->hash(tnr_watch_content(watch));
	watch->has_known = hash.low == watch->known.low &&
			   hash.high == watch->known.high;
}

static void send_content(struct tnr_worker *worker, struct tnr_watch **run,
			 size_t count)
{
	const struct tnr_real_region *region = run[0]->region;
	struct tnr_wire_content content = {
		.pages = { region->id, run[0]->page, count, worker->batches }
	};
	struct tnr_page_copy copies[TNR_MAX_FRAME_PAGES];
	struct tnr_link *link = &worker->link;
	size_t sent = 0;
	uint8_t *space;

	tnr_helpers_run(&worker->watched.helpers, check_known, run, count,
			run[0]->live);
	for (size_t i = 0; i < count; i++)
		content.sent |= (uint64_t)!run[i]->has_known << i;

	tnr_link_begin(link, TNR_FRAME_CONTENT, &content, sizeof(content));
	space = tnr_buffer_reserve(&link->out, count * TNR_PAGE_SIZE);
	tnr_for_each_bit(i, content.sent) {
		copies[sent] =
			(struct tnr_page_copy){ space + sent * TNR_PAGE_SIZE,
						tnr_watch_content(run[i]) };
		sent++;
	}
	tnr_helpers_copy(&worker->watched.helpers, copies, sent, run[0]->live);
	link->out.size += sent * TNR_PAGE_SIZE;
	tnr_link_end(link);
	if (sent == TNR_MAX_FRAME_PAGES)
		tnr_link_push(link);
}

static void send_moved(struct tnr_worker *worker)
{
	struct tnr_watch_array *moved = &worker->watched.moved;
	struct tnr_watch **items = moved->items;

	tnr_watch_array_sort(moved);
	for (size_t first = 0, end; first < moved->count; first = end) {
		const struct tnr_watch *lead = items[first];
		const struct tnr_real_region *region = lead->region;

		end = first + 1;
		if (lead->closed)
			continue;
		while (end < moved->count &&
		       end - first < TNR_MAX_FRAME_PAGES &&
		       tnr_watch_precedes(items[end - 1], items[end]) &&
		       items[end]->fresh == lead->fresh &&
		       !items[end]->term == !lead->term && !items[end]->closed)
			end++;

		if (lead->fresh)
			send_content(worker, items + first, end - first);
		else
			tnr_watch_set_send(&worker->watched, &worker->link,
					   TNR_FRAME_PATCH, items + first,
					   end - first, region->id,
					   worker->batches);
	}
}

/* A lease counts from the delivery, however long the batch took to make. */
static void start_leases(struct tnr_worker *worker)
{
	struct tnr_watch_array *moved = &worker->watched.moved;
	uint64_t now = tnr_now();

	for (size_t i = 0; i < moved->count; i++) {
		struct tnr_watch *watch = moved->items[i];

		if (!watch->fresh)
			continue;
		watch->fresh = false;
		tnr_lease_renew(&worker->watched, watch, now + watch->term);
	}
	worker->fresh_pages = 0;
}

/* A page that never rests goes stale. Returns false if one cannot. */
static bool try_snapshot(struct tnr_watch_set *set)
{
	bool consistent = true;

	tnr_watch_set_snapshot(set);
	for (size_t i = 0; i < set->restless.count; i++) {
		tnr_lease_close(set, set->restless.items[i]);
		consistent &= set->restless.items[i]->closed;
	}
	return consistent;
}

/* No copy goes out that is not known to be of one instant. */
static void take_snapshot(struct tnr_worker *worker)
{
	struct tnr_watch_set *set = &worker->watched;
	const uint64_t start = tnr_now();
	/* Before the scan, which then finds all that the GPU has written. */
	const bool still = !set->skip_pinned &&
			   !tnr_channels_are_running(worker);

	for (uint64_t deadline = 0, tries = 0; !try_snapshot(set); tries++) {
		/* The pages that the first try has closed may have been all. */
		if (!tries)
			continue;
		tnr_channels_pause(worker);
		deadline = deadline ?: tnr_now() + SNAPSHOT_TIME;
		if (tnr_now() > deadline)
			tnr_worker_give_up(
				worker,
				"shared memory keeps changing while the GPU is paused, so it cannot be copied exactly");
	}
	set->skip_pinned |= still;
	tnr_pace_scanned(&worker->pace, start);
}

static bool send_snapshot(struct tnr_worker *worker)
{
	struct tnr_wire_commit commit = { .ack = worker->batches };
	struct tnr_watch_set *set = &worker->watched;
	bool any_sent = false;

	for (size_t i = 0; i < set->moved.count; i++) {
		struct tnr_watch *watch = set->moved.items[i];

		if (!watch->push)
			tnr_lease_close(set, watch);
		any_sent |= !watch->closed;
		commit.confirm |= watch->lane == TNR_LANE_PINNED;
	}
	worker->unconfirmed += commit.confirm;
	/* Pages that are being read ahead must not use up each other's credit. */
	if (!worker->fresh_pages)
		tnr_lease_charge(set);

	send_moved(worker);
	if (worker->fresh_pages)
		start_leases(worker);
	tnr_watch_set_clear(set);
	tnr_lease_end_closed(worker);
	if (owes_idle(worker) && is_known_idle(worker))
		put_idle(worker);
	tnr_link_send(&worker->link, TNR_FRAME_COMMIT, &commit, sizeof(commit));
	worker->unacked_pages = 0;
	return any_sent;
}

bool tnr_send_changes_back(struct tnr_worker *worker)
{
	tnr_lease_end_costly(worker);
	take_snapshot(worker);
	tnr_watch_set_complete(&worker->watched);
	if (!worker->watched.moved.count)
		return false;
	tnr_send_error_counts(worker);
	return send_snapshot(worker);
}

bool tnr_send_back_poll(struct tnr_worker *worker)
{
	struct tnr_watch_set *set = &worker->watched;

	tnr_lease_expire(set, worker->now);
	tnr_lease_end_closed(worker);
	if (tnr_link_congested(&worker->link) ||
	    worker->unconfirmed >= TNR_UNCONFIRMED_BATCHES)
		return false;
	if (!tnr_watch_set_poll(set) &&
	    (worker->now < worker->pace.slow_poll_at ||
	     tnr_watch_set_is_all_quick(set)))
		return false;

	tnr_lease_end_costly(worker);
	take_snapshot(worker);
	/* Flagless pages wait for whatever announces them. */
	if (!set->moved.count)
		return false;
	tnr_send_error_counts(worker);
	/* That register is so slow to read that the last write may have come. */
	if (tnr_watch_set_poll(set)) {
		take_snapshot(worker);
		tnr_send_error_counts(worker);
	}
	tnr_watch_set_complete(set);
	return send_snapshot(worker);
}
