// SPDX-License-Identifier: MIT
/*
 * Faults. One that continues a sequential run gets a window of pages, each
 * larger than the last, and the window after that is fetched in advance. That
 * one stays inaccessible, so that the fault on its first page drives the run.
 */
#include "forwarder/core/memory/private.h"
#include "lib/base/log.h"

#include <sched.h>

static const uint32_t window_pages[] = { 1, 4, 16, 64, 128, TNR_LONGEST_WINDOW };

#define LAST_ORDER (ARRAY_SIZE(window_pages) - 1)
/* Video memory reads at a few MB/s. */
#define LAST_DEVICE_ORDER 1

struct tnr_fault {
	uint32_t region, page;
	bool write, waited;
};

struct window {
	uint32_t first, count;
	unsigned int order;
};

static bool is_bulk(struct window window)
{
	return window.order > 1;
}

static struct window window_at(const struct tnr_region *region, uint32_t page,
			       unsigned int order)
{
	order = tnr_min(order, region->device ? LAST_DEVICE_ORDER : LAST_ORDER);
	return (struct window){
		page, tnr_min(window_pages[order], region->pages - page), order
	};
}

static struct window fault_window(const struct tnr_region *region,
				  const struct tnr_fault *fault)
{
	const struct tnr_page_state *state = &region->states[fault->page];
	enum tnr_access needed = fault->write ? TNR_ACCESS_WRITE :
						TNR_ACCESS_READ;
	bool sequential = fault->page && state[-1].granted >= needed;

	return window_at(region, fault->page,
			 sequential ? state->window_order : 0);
}

static bool wants_hashes(const struct tnr_region *region, struct window window,
			 bool write)
{
	/* A download changes every page. Now and then, see if that is still so. */
	return write || window.order < LAST_ORDER - 1 || region->hashes_pay ||
	       window.first / TNR_LONGEST_WINDOW % 16 == 0;
}

struct hashing {
	const struct tnr_region *region;
	uint32_t first;
	struct tnr_hash *hashes;
};

static void hash_page(void *context, size_t index)
{
	const struct hashing *hashing = context;
	uint32_t page = hashing->first + index;
	const struct tnr_watch *watch = hashing->region->states[page].watch;

	hashing->hashes[index] = tnr_page->hash(
		watch ? watch->twin : tnr_region_page(hashing->region, page));
}

static void put_hashes(struct tnr_region *region, uint32_t first,
		       uint32_t count)
{
	struct tnr_regions *regions = region->regions;
	size_t size = count * sizeof(struct tnr_hash);
	struct hashing hashing = {
		region, first, tnr_buffer_reserve(&regions->link->out, size)
	};

	tnr_helpers_run(&regions->dirty.helpers, hash_page, &hashing, count,
			tnr_region_page(region, first));
	regions->link->out.size += size;
}

/* No longer than the run needs, since its last windows are left to run out. */
static uint64_t long_run_term(const struct tnr_region *region)
{
	return tnr_min(4 * TNR_WINDOWS_AHEAD * region->window_time,
		       TNR_LONG_RUN_TERM);
}

static void send_fetch(struct tnr_region *region, uint32_t first,
		       uint32_t count, struct window window, bool write)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *states = region->states + first;
	struct tnr_lease lease = tnr_backoff_lease(&states->read_backoff,
						   is_bulk(window),
						   regions->connection->now);
	struct tnr_wire_fetch fetch = { .region = region->id,
					.first = first,
					.count = count,
					.lease_us = lease.term / TNR_US,
					.credit = lease.credit };

	/* A run ends these leases itself, and may take its time over them. */
	if (window.order == LAST_ORDER)
		fetch.lease_us =
			tnr_max(fetch.lease_us, long_run_term(region) / TNR_US);
	/* Read-only flags are statistics, which nobody waits for. */
	if (region->flags & TNR_REGION_FLAGS ? region->writable : lease.hot)
		fetch.flags |= TNR_FETCH_PUSH;
	/* Every copy changes these, and their credit ends the lease afterwards. */
	if (tnr_region_is_flagless(region)) {
		fetch.flags |= TNR_FETCH_FLAGLESS | TNR_FETCH_PUSH;
		fetch.lease_us =
			tnr_max(fetch.lease_us, TNR_LONG_RUN_TERM / TNR_US);
	}
	if (lease.quick)
		fetch.flags |= TNR_FETCH_QUICK;
	if (wants_hashes(region, window, write))
		fetch.flags |= TNR_FETCH_HASHES;

	tnr_link_begin(regions->link, TNR_FRAME_FETCH, &fetch, sizeof(fetch));
	if (fetch.flags & TNR_FETCH_HASHES)
		put_hashes(region, first, count);
	tnr_link_end(regions->link);

	for (uint32_t i = 0; i < count; i++) {
		states[i].content = TNR_FETCHING;
		states[i].read_backoff.level = states->read_backoff.level;
	}
}

static bool needs_fetch(const struct tnr_page_state *state)
{
	return state->content == TNR_STALE && !state->direct;
}

static void assume_valid(struct tnr_region *region, struct window window)
{
	for (uint32_t i = 0; i < window.count; i++)
		if (needs_fetch(&region->states[window.first + i]))
			region->states[window.first + i].content = TNR_VALID;
}

static void fetch_window(struct tnr_region *region, struct window window,
			 bool write)
{
	uint32_t end = window.first + window.count, next;

	/* Our copy is the only one that changes. An audit checks that. */
	if (region->kind == TNR_KIND_UPLOAD && !region->regions->audit) {
		assume_valid(region, window);
		return;
	}
	for (uint32_t page = window.first; page < end; page = next) {
		next = page + 1;
		if (!needs_fetch(&region->states[page]))
			continue;
		while (next < end && needs_fetch(&region->states[next]))
			next++;
		/* The answer must include the page's own last writes. */
		if (region->regions->dirty.closing.count)
			tnr_regions_send(region->regions);
		send_fetch(region, page, next - page, window, write);
	}
}

/* A long run will not come back soon, so nobody need watch what it passed. */
static void drop_behind(struct tnr_region *region, struct window window)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_wire_pages run = { .region = region->id };
	uint32_t end = window.first - tnr_min(window.first, TNR_TRAILING_PAGES);

	run.first = end - tnr_min(end, 2 * TNR_LONGEST_WINDOW);
	run.count = end - run.first;
	for (uint32_t page = run.first; page < end; page++) {
		struct tnr_page_state *state = &region->states[page];

		/* One change of access, in place of another at gpud's answer. */
		if (state->content == TNR_VALID)
			state->granted = TNR_ACCESS_NONE;
		if (state->watch)
			tnr_lease_close(&regions->dirty, state->watch);
	}
	tnr_region_enforce(region, run.first, run.count);
	/* Ahead of their last bytes, which then need go into no twin. */
	tnr_link_send(regions->link, TNR_FRAME_FORGET, &run, sizeof(run));
}

/*
 * A fetch queues behind the windows already written, so its answer paces the
 * writer. Launches wait in that queue too, and a short link needs less of it.
 * A cipher is slower than we are, so under TLS that queue is always full.
 */
static int windows_ahead(const struct tnr_regions *regions,
			 struct window window, bool write)
{
	if (window.order < LAST_ORDER)
		return 1;
	if (write && regions->connection->round_trip < TNR_SHORT_ROUND_TRIP &&
	    regions->connection->now < regions->gpu_busy_at + TNR_GPU_BUSY_TIME)
		return regions->link->tls ? 1 : TNR_WINDOWS_AHEAD - 1;
	return TNR_WINDOWS_AHEAD;
}

static void fetch_ahead(struct tnr_region *region, struct window window,
			bool write)
{
	if (!is_bulk(window))
		return;
	tnr_link_push(region->regions->link);
	for (int ahead = windows_ahead(region->regions, window, write);
	     ahead--;) {
		window = window_at(region, window.first + window.count,
				   window.order + 1);
		fetch_window(region, window, write);
	}
}

static void grant(struct tnr_region *region, struct window window, bool write)
{
	struct tnr_page_state *states = region->states + window.first;
	uint32_t count = 0;

	for (; count < window.count; count++) {
		if (states[count].content != TNR_VALID || states[count].hidden)
			break;
		if (states[count].granted == TNR_ACCESS_NONE)
			states[count].granted = TNR_ACCESS_READ;
	}
	if (write)
		tnr_dirty_lease(region, window.first, count, is_bulk(window));
	if (window.first + count < region->pages)
		states[count].window_order = tnr_min(
			window.order + (count == window.count), LAST_ORDER);
	tnr_region_enforce(region, window.first, count);
}

static void start_grace(struct tnr_region *region, uint32_t page)
{
	struct tnr_regions *regions = region->regions;

	regions->grace = (struct tnr_grace){
		.region = region->id,
		.page = page,
		.until = tnr_now() +
			 (TNR_FIRST_GRACE
			  << region->states[page].read_backoff.level),
	};
}

void tnr_fault_await_grace(struct tnr_region *region, uint32_t first,
			   uint32_t count)
{
	const struct tnr_grace *grace = &region->regions->grace;

	if (grace->region != region->id || grace->page - first >= count)
		return;
	while (tnr_now() < grace->until)
		sched_yield();
}

void tnr_regions_end_grace(struct tnr_regions *regions)
{
	regions->grace.until = 0;
}

static void open_pushbuffer(struct tnr_region *region, uint32_t first)
{
	uint32_t count =
		tnr_min(TNR_PUSHBUFFER_STEP_PAGES, region->pages - first);

	for (uint32_t i = 0; i < count; i++)
		region->states[first + i].granted = TNR_ACCESS_WRITE;
	tnr_region_enforce(region, first, count);
}

static bool is_ready_and_clean(const struct tnr_region *region,
			       struct window window)
{
	for (uint32_t i = 0; i < window.count; i++) {
		const struct tnr_page_state *state =
			&region->states[window.first + i];

		if (state->content != TNR_VALID || state->watch)
			return false;
	}
	return true;
}

/*
 * Returns true if it leaves a send begun, so that the application can fill
 * this window while the last one is compared and sent.
 */
static bool enter(struct tnr_region *region, struct window window, bool write)
{
	struct tnr_regions *regions = region->regions;

	/* libcuda comes round to all of a copy buffer again. */
	if (window.count == TNR_LONGEST_WINDOW &&
	    !tnr_region_is_flagless(region)) {
		region->window_time =
			regions->connection->now - region->entered_at;
		region->entered_at = regions->connection->now;
		drop_behind(region, window);
		if (regions->dirty.closing.count &&
		    is_ready_and_clean(region, window)) {
			tnr_send_begin(regions);
			return true;
		}
	}
	fetch_window(region, window, write);
	return false;
}

/* Returns whether the thread has been woken. */
static bool serve(struct tnr_region *region, struct tnr_fault *fault)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *state = &region->states[fault->page];
	struct window window;
	bool entering, sending, valid;

	if (region->flags & TNR_REGION_USERMODE)
		tnr_regions_trap_doorbells(regions, false);
	if (state->access >=
	    (fault->write ? TNR_ACCESS_WRITE : TNR_ACCESS_READ)) {
		tnr_region_reenforce(region, fault->page, 1);
		return true;
	}
	if (region->kind == TNR_KIND_PUSHBUFFER) {
		open_pushbuffer(region, fault->page);
		return true;
	}
	if (state->hidden || !region->live || tnr_link_congested(regions->link))
		return false;

	window = fault_window(region, fault);
	/* The run has just reached this window, or has lost it again. */
	entering = !fault->waited || state->content == TNR_STALE;
	sending = entering && enter(region, window, fault->write);

	valid = state->content == TNR_VALID;
	if (valid) {
		grant(region, window, fault->write);
		start_grace(region, fault->page);
	} else if (!fault->waited) {
		tnr_debug("fetch of page %#x of region %u", fault->page,
			  region->id);
		regions->connection->stats.fetch_waits++;
		fault->waited = true;
	}
	regions->window_at = sending && fault->write ? tnr_now() : 0;
	if (sending)
		tnr_send_end(regions);
	if (entering)
		fetch_ahead(region, window, fault->write);
	return valid;
}

void tnr_fault_serve(struct tnr_regions *regions)
{
	struct tnr_fault *faults = (struct tnr_fault *)regions->faults.data;
	size_t count = regions->faults.size / sizeof(*faults), kept = 0;

	for (size_t i = 0; i < count; i++) {
		struct tnr_region *region =
			tnr_map_get(&regions->all, faults[i].region);

		if (region && !serve(region, &faults[i]))
			faults[kept++] = faults[i];
	}
	regions->faults.size = kept * sizeof(*faults);
	regions->connection->active |= kept < count;
}

void tnr_region_fault(struct tnr_region *region, uint64_t page, bool write)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_fault *faults = (struct tnr_fault *)regions->faults.data;
	struct tnr_fault fault = { region->id, page, write, false };

	if (page >= region->pages)
		return;
	regions->connection->stats.faults++;
	regions->connection->active = true;
	for (size_t i = 0; i < regions->faults.size / sizeof(fault); i++)
		if (faults[i].region == fault.region &&
		    faults[i].page == fault.page && faults[i].write == write)
			return;
	tnr_buffer_put(&regions->faults, &fault, sizeof(fault));
}
