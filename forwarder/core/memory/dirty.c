// SPDX-License-Identifier: MIT
/* The pages that the application may write, which every send compares. */
#include "forwarder/core/memory/private.h"

static struct tnr_page_state *state_of(const struct tnr_watch *watch)
{
	return &((struct tnr_region *)watch->region)->states[watch->page];
}

struct tnr_watch *tnr_dirty_add(struct tnr_region *region, uint32_t page,
				enum tnr_lane lane, bool zero)
{
	struct tnr_watch *watch =
		tnr_watch_set_add(&region->regions->dirty, lane,
				  tnr_region_page(region, page), zero);

	watch->region = region;
	watch->page = page;
	watch->flagless = tnr_region_is_flagless(region);
	watch->rank = tnr_region_rank(region->id, region->flags);
	region->states[page].watch = watch;
	return watch;
}

void tnr_dirty_lease(struct tnr_region *region, uint32_t first, uint32_t count,
		     bool bulk)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *states = region->states + first;
	struct tnr_lease lease = tnr_backoff_lease(&states->write_backoff, bulk,
						   regions->connection->now);
	bool quick = lease.quick && regions->dirty.counts[TNR_LANE_QUICK] <
					    TNR_MAX_QUICK_WRITTEN;

	for (uint32_t i = 0; i < count; i++) {
		struct tnr_watch *watch = states[i].watch;

		if (watch)
			tnr_lease_reopen(&regions->dirty, watch);
		else
			watch = tnr_dirty_add(
				region, first + i,
				quick ? TNR_LANE_QUICK : TNR_LANE_BULK, false);
		watch->term = lease.term;
		watch->credit = lease.credit;
		tnr_lease_renew(&regions->dirty, watch,
				regions->connection->now + lease.term);
		states[i].write_backoff.level = states->write_backoff.level;
		states[i].granted = TNR_ACCESS_WRITE;
	}
	tnr_watch_set_fill(&regions->dirty);
	if (!bulk)
		return;
	region->granted_at = tnr_now();
	/* Looking while the writer is still at it would be wasted. */
	regions->connection->pace.slow_poll_at =
		tnr_max(regions->connection->pace.slow_poll_at,
			region->granted_at + count * TNR_PAGE_WRITE_TIME);
}

void tnr_dirty_remove(struct tnr_regions *regions, struct tnr_watch *watch)
{
	struct tnr_page_state *state = state_of(watch);

	state->watch = NULL;
	tnr_backoff_end(&state->write_backoff, regions->connection->now);
	tnr_watch_set_remove(&regions->dirty, watch);
}

void tnr_dirty_protect_closing(struct tnr_regions *regions)
{
	struct tnr_watch_array *closing = &regions->dirty.closing;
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
				tnr_lease_renew(&regions->dirty, items[i],
						regions->connection->now +
							TNR_BUSY_TERM);
			else
				items[kept++] = items[i];
		}
	}
	closing->count = kept;
}

void tnr_dirty_renew_moved(struct tnr_regions *regions)
{
	const struct tnr_watch_array *moved = &regions->dirty.moved;

	for (size_t i = 0; i < moved->count; i++)
		if (moved->items[i]->term)
			tnr_lease_renew(&regions->dirty, moved->items[i],
					regions->connection->now +
						moved->items[i]->term);
}
