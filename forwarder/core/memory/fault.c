// SPDX-License-Identifier: MIT
/*
 * Faults. Each gets a window of pages, and the windows after that are fetched in
 * advance. Those stay inaccessible, so that a fault on each drives the walk.
 */
#include "forwarder/core/memory/private.h"
#include "lib/base/log.h"

#include <sched.h>

struct tnr_fault {
	uint32_t region, page;
	bool write, waited;
	/* From its first look on. Others may have taken the walk's place since. */
	struct tnr_walk *slot;
	struct tnr_walk walk;
};

static bool is_bulk(const struct tnr_window *window)
{
	return window->order > 1;
}

static bool is_longest(const struct tnr_window *window)
{
	return window->count == TNR_LONGEST_WINDOW;
}

/* libcuda comes round to all of a copy buffer again. */
static bool is_passing(const struct tnr_region *region,
		       const struct tnr_window *window)
{
	return is_longest(window) && !window->strided &&
	       !tnr_region_is_flagless(region);
}

/* Then nothing that is sent need come before the window is granted. */
static bool needs_no_twins(const struct tnr_region *region,
			   const struct tnr_window *window, bool write)
{
	return is_passing(region, window) &&
	       (!write || tnr_region_may_be_bare(region));
}

static bool wants_hashes(const struct tnr_region *region,
			 const struct tnr_window *window, bool write)
{
	/* A download changes every page. Now and then, see if that is still so. */
	return write || window->count < TNR_LONGEST_WINDOW / 2 ||
	       region->hashes_pay ||
	       window->page / TNR_LONGEST_WINDOW % 16 == 0;
}

/* A lease must last until its pages are used, however slow the link or thread. */
static uint64_t term_for(const struct tnr_region *region,
			 const struct tnr_walk *walk,
			 const struct tnr_window *window, uint64_t term)
{
	/* No longer than the walk needs, since its last windows run out unused. */
	if (is_bulk(window))
		term = tnr_max(
			term, tnr_min(4 * TNR_WINDOWS_AHEAD * walk->window_time,
				      TNR_LONG_RUN_TERM));
	/* Every copy changes these, and their credit ends the lease afterwards. */
	if (tnr_region_is_flagless(region))
		term = tnr_max(term, TNR_LONG_RUN_TERM);
	return term +
	       TNR_TERM_ROUND_TRIPS * region->regions->connection->round_trip;
}

static void fetch_span(struct tnr_region *region, struct tnr_span span,
		       const struct tnr_walk *walk,
		       const struct tnr_window *window)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *states = region->states + span.first;
	struct tnr_page_state *end = states + span.count, *first = states;
	struct tnr_wire_fetch fetch = { 0 };
	struct tnr_lease lease;

	while (first < end && !tnr_page_needs_fetch(first))
		first++;
	if (first == end)
		return;
	lease = tnr_backoff_lease(&first->read_backoff, is_bulk(window),
				  regions->connection->now);
	for (struct tnr_page_state *state = first; state < end; state++) {
		if (!tnr_page_needs_fetch(state))
			continue;
		state->read_backoff.level = first->read_backoff.level;
		/* The GPU cannot write there, so our copy is right. */
		if (region->kind == TNR_KIND_UPLOAD)
			state->content = TNR_VALID;
	}

	fetch.lease_us = term_for(region, walk, window, lease.term) / TNR_US;
	/* Batches would use it up long before a distant thread came to the page. */
	if (regions->connection->round_trip <
		    TNR_FIRST_TERM / TNR_FIRST_CREDIT ||
	    tnr_region_is_flagless(region))
		fetch.credit = lease.credit;
	/* Read-only flags are statistics, which nobody waits for. */
	if (region->flags & TNR_REGION_FLAGS ? region->writable : lease.hot)
		fetch.flags |= TNR_FETCH_PUSH;
	if (tnr_region_is_flagless(region))
		fetch.flags |= TNR_FETCH_FLAGLESS | TNR_FETCH_PUSH;
	if (lease.quick)
		fetch.flags |= TNR_FETCH_QUICK;
	if (wants_hashes(region, window, walk->write))
		fetch.flags |= TNR_FETCH_HASHES;

	/* The answer must include the pages' own last writes. */
	if (regions->dirty.closing.count && tnr_page_needs_fetch(first)) {
		tnr_send_begin(regions, false);
		tnr_send_end(regions);
	}
	tnr_fetch(region, span, fetch);
}

static void fetch_window(struct tnr_region *region, const struct tnr_walk *walk,
			 const struct tnr_window *window)
{
	for (uint32_t i = 0; i < tnr_window_parts(window); i++)
		fetch_span(region, tnr_window_part(region, window, i), walk,
			   window);
}

/* A long walk will not come back soon, so nobody need watch what it passed. */
static void drop_behind(struct tnr_region *region, const struct tnr_walk *walk)
{
	/* What lies before its start may be another thread's window. */
	const int64_t length = tnr_min(2L * TNR_LONGEST_WINDOW,
				       labs(walk->page - walk->origin));
	const int64_t first = walk->direction > 0 ?
				      walk->page - length :
				      walk->page + 1 + TNR_TRAILING_PAGES;
	struct tnr_span span = tnr_region_span(
		region, first, first + length - TNR_TRAILING_PAGES);
	struct tnr_wire_pages run = { region->id, span.first, span.count, 0 };
	struct tnr_regions *regions = region->regions;

	if (!span.count)
		return;
	for (uint32_t i = 0; i < span.count; i++) {
		struct tnr_page_state *state = &region->states[span.first + i];

		/* One change of access, in place of another at gpud's answer. */
		if (state->content == TNR_VALID)
			state->granted = TNR_ACCESS_NONE;
		if (state->watch)
			tnr_lease_close(&regions->dirty, state->watch);
	}
	tnr_region_enforce(region, span.first, span.count);
	/* Ahead of their last bytes, which then need go into no twin. */
	tnr_link_send(regions->link, TNR_FRAME_FORGET, &run, sizeof(run));
}

/* What a fast link carries in a round trip. Only bare pages are that cheap. */
static uint32_t windows_in_flight(const struct tnr_regions *regions)
{
	uint64_t windows = regions->connection->round_trip / TNR_WINDOW_TIME;

	return regions->gpu_idle || regions->turn.state == TNR_TURN_HELD ?
		       tnr_min(windows, TNR_MOST_WINDOWS) :
		       0;
}

/*
 * A fetch queues behind the windows already written, so its answer paces the
 * writer. Launches wait in that queue too, and a short link needs less of it.
 */
static uint32_t windows_ahead(const struct tnr_regions *regions,
			      const struct tnr_walk *walk,
			      const struct tnr_window *window)
{
	const struct tnr_connection *connection = regions->connection;
	const uint32_t flying = walk->strided ? 0 : windows_in_flight(regions);

	if (!is_longest(window))
		return tnr_min(flying, 2 * window->order) + is_bulk(window);
	if (walk->write && connection->round_trip < TNR_SHORT_ROUND_TRIP &&
	    connection->now < regions->gpu_busy_at + TNR_GPU_BUSY_TIME)
		return TNR_WINDOWS_AHEAD - 1;
	/* So a walk that ends has fetched at most a few times what it used. */
	return TNR_WINDOWS_AHEAD + tnr_min(flying, 4 * (walk->longest + 2));
}

/* Threads that share a fill each stop where the next one began. */
static bool meets_other_writer(const struct tnr_region *region,
			       const struct tnr_walk *walk,
			       const struct tnr_window *window)
{
	const struct tnr_span span = tnr_window_part(region, window, 0);

	return walk->write && span.count && is_passing(region, window) &&
	       tnr_backoff_ended_after(
		       &region->states[span.first + span.count / 2]
				.write_backoff,
		       walk->began_at, region->regions->connection->now);
}

static void fetch_ahead(struct tnr_region *region, const struct tnr_walk *walk,
			struct tnr_window window)
{
	uint32_t ahead = windows_ahead(region->regions, walk, &window);

	if (ahead)
		tnr_link_push(region->regions->link);
	while (ahead-- && tnr_window_advance(region, walk, &window) &&
	       !meets_other_writer(region, walk, &window))
		fetch_window(region, walk, &window);
}

static bool is_ready(const struct tnr_page_state *state)
{
	return state->content == TNR_VALID && !state->hidden;
}

/* The pages of @span that are ready, and adjacent to @page, which is. */
static struct tnr_span ready_around(const struct tnr_region *region,
				    struct tnr_span span, uint32_t page)
{
	uint32_t first = page, end = page + 1;

	while (first > span.first && is_ready(&region->states[first - 1]))
		first--;
	while (end < span.first + span.count && is_ready(&region->states[end]))
		end++;
	return (struct tnr_span){ first, end - first };
}

static void grant_span(struct tnr_region *region, struct tnr_span span,
		       bool write, const struct tnr_window *window)
{
	for (uint32_t page = span.first; page < span.first + span.count; page++)
		if (region->states[page].granted == TNR_ACCESS_NONE)
			region->states[page].granted = TNR_ACCESS_READ;
	if (write)
		tnr_dirty_lease(region, span.first, span.count, is_bulk(window),
				is_passing(region, window));
	tnr_region_enforce(region, span.first, span.count);
}

/* Returns how many steps. The faulting page comes last, as that wakes the thread. */
static uint32_t grant(struct tnr_region *region,
		      const struct tnr_window *window, bool write)
{
	struct tnr_span span;
	uint32_t head;

	for (uint32_t i = tnr_window_parts(window); --i;) {
		span = tnr_window_part(region, window, i);
		if (span.count && is_ready(&region->states[span.first]))
			grant_span(region,
				   ready_around(region, span, span.first),
				   write, window);
	}
	span = ready_around(region, tnr_window_part(region, window, 0),
			    window->page);
	head = tnr_min(span.count, TNR_WAKING_PAGES);
	if (span.first == window->page &&
	    needs_no_twins(region, window, write) && head < span.count) {
		grant_span(region, (struct tnr_span){ span.first, head }, write,
			   window);
		grant_span(region,
			   (struct tnr_span){ span.first + head,
					      span.count - head },
			   write, window);
	} else {
		grant_span(region, span, write, window);
	}
	return window->strided ? window->count : span.count;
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
			       struct tnr_span span)
{
	for (uint32_t i = 0; i < span.count; i++) {
		const struct tnr_page_state *state =
			&region->states[span.first + i];

		if (state->content != TNR_VALID || state->watch)
			return false;
	}
	return true;
}

/*
 * Returns true if it leaves a send begun, so that the application can fill
 * this window while the last one is compared and sent.
 */
static bool enter(struct tnr_region *region, const struct tnr_walk *walk,
		  const struct tnr_window *window)
{
	struct tnr_regions *regions = region->regions;

	if (is_passing(region, window)) {
		drop_behind(region, walk);
		if (regions->dirty.closing.count &&
		    is_ready_and_clean(region,
				       tnr_window_part(region, window, 0))) {
			tnr_send_begin(regions, false);
			return true;
		}
	}
	fetch_window(region, walk, window);
	return false;
}

static bool may_write(struct tnr_region *region)
{
	return !tnr_turn_is_needed(region) || tnr_turn_take(region->regions);
}

static bool must_wait(struct tnr_region *region, const struct tnr_fault *fault)
{
	if (region->joint && !tnr_joint_take(region->regions))
		return true;
	/* A turn is asked for first, so that a fetch can share its round trip. */
	if (fault->write && !may_write(region) &&
	    region->regions->turn.state != TNR_TURN_ASKED)
		return true;
	return region->states[fault->page].hidden || !region->live ||
	       region->moving == TNR_UPLOADING ||
	       tnr_link_congested(region->regions->link);
}

/* Returns whether the thread has been woken. */
static bool serve(struct tnr_region *region, struct tnr_fault *fault)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *state = &region->states[fault->page];
	struct tnr_window window;
	bool entering, afterwards, sending, valid;

	if (state->access >=
	    (fault->write ? TNR_ACCESS_WRITE : TNR_ACCESS_READ)) {
		tnr_region_reenforce(region, fault->page, 1);
		return true;
	}
	if (region->kind == TNR_KIND_PUSHBUFFER) {
		open_pushbuffer(region, fault->page);
		return true;
	}
	if (must_wait(region, fault))
		return false;

	/* The walk has just reached this window, or has lost it again. */
	entering = !fault->slot || state->content == TNR_STALE;
	if (!fault->slot) {
		fault->slot =
			tnr_walk_follow(region, fault->page, fault->write);
		fault->walk = *fault->slot;
	}
	window = tnr_walk_window(region, &fault->walk);
	if (entering)
		tnr_foresee_note(region, tnr_window_part(region, &window, 0));
	afterwards = entering && state->content == TNR_VALID &&
		     needs_no_twins(region, &window, fault->write);
	sending = entering && !afterwards &&
		  enter(region, &fault->walk, &window);

	valid = state->content == TNR_VALID &&
		(!fault->write || may_write(region));
	if (valid) {
		uint32_t granted = grant(region, &window, fault->write);

		if (fault->slot->region == region->id &&
		    fault->slot->page == fault->page)
			fault->slot->granted = granted;
		start_grace(region, fault->page);
		if (region->joint)
			tnr_joint_note_grant(region, fault->page);
	} else if (!fault->waited) {
		tnr_debug("fetch of page %#x of region %u", fault->page,
			  region->id);
		regions->connection->stats.fetch_waits++;
		fault->waited = true;
	}
	regions->window_at = sending && valid && fault->write ? tnr_now() : 0;
	if (sending)
		tnr_send_end(regions);
	if (afterwards) {
		drop_behind(region, &fault->walk);
		fetch_window(region, &fault->walk, &window);
	}
	/* The answer may have shown that the GPU is idle. */
	if (entering || (valid && is_longest(&window)))
		fetch_ahead(region, &fault->walk, window);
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

bool tnr_fault_awaits_joint(const struct tnr_regions *regions)
{
	const struct tnr_fault *faults = (void *)regions->faults.data;

	for (size_t i = 0; i < regions->faults.size / sizeof(*faults); i++) {
		const struct tnr_region *region =
			tnr_map_get(&regions->all, faults[i].region);

		if (region && region->joint)
			return true;
	}
	return false;
}

void tnr_region_fault(struct tnr_region *region, uint64_t page, bool write)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_fault *faults = (struct tnr_fault *)regions->faults.data;
	struct tnr_fault fault = { region->id, page, .write = write };

	if (page >= region->pages || tnr_page_is_pinned(region, page))
		return;
	regions->connection->stats.faults++;
	if (region->kind == TNR_KIND_DOORBELL && !page) {
		tnr_doorbell_fault(region, write);
		return;
	}
	regions->connection->active = true;
	for (size_t i = 0; i < regions->faults.size / sizeof(fault); i++)
		if (faults[i].region == fault.region &&
		    faults[i].page == fault.page && faults[i].write == write)
			return;
	tnr_buffer_put(&regions->faults, &fault, sizeof(fault));
}
