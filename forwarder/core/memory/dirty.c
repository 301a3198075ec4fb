// SPDX-License-Identifier: MIT
/* The pages that the application may write, which every release compares. */
#include "forwarder/core/memory/region.h"

#define MAX_QUICK_PAGES 256
#define EXPIRY_PERIOD (500 * TNR_US)
/* When to try again to close a page that I/O may still write. */
#define BUSY_TERM (2 * TNR_MS)
#define PAGE_WRITE_TIME (2 * TNR_US)

static struct tnr_page_state *state_of(const struct tnr_watch *watch)
{
	return &((struct tnr_region *)watch->region)->states[watch->page];
}

static void renew(struct tnr_session *session, struct tnr_watch *watch,
		  uint64_t term)
{
	watch->quiet_batches = 0;
	watch->expires = session->now + term;
	session->next_expiry = tnr_min(session->next_expiry, watch->expires);
}

static void reopen(struct tnr_session *session, struct tnr_watch *watch)
{
	struct tnr_watch_array *closing = &session->closing;

	for (size_t i = closing->count; watch->closed;) {
		if (closing->items[--i] != watch)
			continue;
		closing->items[i] = closing->items[--closing->count];
		watch->closed = false;
	}
}

struct tnr_watch *tnr_dirty_add(struct tnr_region *region, uint32_t page,
				enum tnr_lane lane, bool zero)
{
	struct tnr_watch *watch =
		tnr_watch_set_add(&region->session->dirty, lane,
				  tnr_region_page(region, page), zero);

	watch->region = region;
	watch->page = page;
	watch->flagless = region->staging;
	watch->rank = tnr_region_rank(region->id, region->flags);
	region->states[page].watch = watch;
	return watch;
}

void tnr_dirty_lease(struct tnr_region *region, uint32_t first, uint32_t count,
		     bool bulk)
{
	struct tnr_session *session = region->session;
	struct tnr_page_state *states = region->states + first;
	struct tnr_lease lease =
		tnr_backoff_lease(&states->write_backoff, bulk, session->now);
	bool quick = lease.quick &&
		     session->dirty.counts[TNR_LANE_QUICK] < MAX_QUICK_PAGES;

	for (uint32_t i = 0; i < count; i++) {
		struct tnr_watch *watch = states[i].watch;

		if (watch)
			reopen(session, watch);
		else
			watch = tnr_dirty_add(
				region, first + i,
				quick ? TNR_LANE_QUICK : TNR_LANE_BULK, false);
		watch->term = lease.term;
		watch->credit = lease.credit;
		renew(session, watch, lease.term);
		states[i].write_backoff.level = states->write_backoff.level;
		states[i].granted = TNR_ACCESS_WRITE;
	}
	tnr_watch_set_fill(&session->dirty);
	if (!bulk)
		return;
	region->granted_at = tnr_now();
	/* Looking while the writer is still at it would be wasted. */
	session->pace.slow_poll_at =
		tnr_max(session->pace.slow_poll_at,
			region->granted_at + count * PAGE_WRITE_TIME);
}

void tnr_dirty_remove(struct tnr_session *session, struct tnr_watch *watch)
{
	struct tnr_page_state *state = state_of(watch);

	reopen(session, watch);
	state->watch = NULL;
	tnr_backoff_end(&state->write_backoff, session->now);
	tnr_watch_set_remove(&session->dirty, watch);
}

void tnr_dirty_close(struct tnr_session *session, struct tnr_watch *watch)
{
	/* Pinned pages have no term, and cannot be protected. */
	if (watch->closed || !watch->term)
		return;
	watch->closed = true;
	tnr_watch_array_add(&session->closing, watch);
}

void tnr_dirty_protect_closing(struct tnr_session *session)
{
	struct tnr_watch_array *closing = &session->closing;
	struct tnr_watch **items = closing->items;
	size_t kept = 0;

	tnr_watch_array_sort(closing);
	for (size_t first = 0, end; first < closing->count; first = end) {
		bool busy;

		end = tnr_watch_run_end(closing, first, SIZE_MAX);
		for (size_t i = first; i < end; i++)
			if (state_of(items[i])->granted == TNR_ACCESS_WRITE)
				state_of(items[i])->granted = TNR_ACCESS_READ;
		busy = tnr_region_reenforce(items[first]->region,
					    items[first]->page, end - first);

		for (size_t i = first; i < end; i++) {
			items[i]->closed = !busy;
			if (busy)
				renew(session, items[i], BUSY_TERM);
			else
				items[kept++] = items[i];
		}
	}
	closing->count = kept;
}

void tnr_dirty_expire(struct tnr_session *session)
{
	uint64_t next = TNR_FOREVER;
	struct tnr_watch *watch;

	if (session->now < session->next_expiry)
		return;
	for (int lane = 0; lane < TNR_LANE_PINNED; lane++) {
		TAILQ_FOREACH(watch, &session->dirty.lanes[lane], entry) {
			if (watch->expires <= session->now)
				tnr_dirty_close(session, watch);
			else
				next = tnr_min(next, watch->expires);
		}
	}
	session->next_expiry = tnr_max(next, session->now + EXPIRY_PERIOD);
}

void tnr_dirty_renew_moved(struct tnr_session *session)
{
	const struct tnr_watch_array *moved = &session->dirty.moved;

	for (size_t i = 0; i < moved->count; i++)
		if (moved->items[i]->term)
			renew(session, moved->items[i], moved->items[i]->term);
}

void tnr_dirty_charge(struct tnr_session *session)
{
	struct tnr_watch *watch;

	TAILQ_FOREACH(watch, &session->dirty.lanes[TNR_LANE_BULK], entry)
		if (watch->credit && ++watch->quiet_batches > watch->credit)
			tnr_dirty_close(session, watch);
}
