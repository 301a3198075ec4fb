// SPDX-License-Identifier: MIT
/* The pages that the application may write, which every send compares. */
#include "forwarder/core/memory/private.h"

static struct tnr_page_state *state_of(const struct tnr_watch *watch)
{
	return &((struct tnr_region *)watch->region)->states[watch->page];
}

static uint64_t last_word(const struct tnr_watch *watch)
{
	return tnr_get64(watch->live, TNR_PAGE_SIZE - sizeof(uint64_t));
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
	region->watch_count++;
	return watch;
}

void tnr_dirty_lease(struct tnr_region *region, uint32_t first, uint32_t count,
		     bool bulk, bool passing)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_page_state *states = region->states + first;
	struct tnr_lease lease = tnr_backoff_lease(&states->write_backoff, bulk,
						   regions->connection->now);
	bool quick = lease.quick && regions->dirty.counts[TNR_LANE_QUICK] <
					    TNR_MAX_QUICK_WRITTEN;
	enum tnr_lane lane = quick ? TNR_LANE_QUICK : TNR_LANE_BULK;

	if (passing && tnr_region_may_be_bare(region))
		lane = TNR_LANE_BARE;
	if (region->kind == TNR_KIND_MANAGED)
		lane = TNR_LANE_MANAGED;
	if (tnr_turn_is_needed(region))
		tnr_turn_note_grant(regions, count, bulk);
	for (uint32_t i = 0; i < count; i++) {
		struct tnr_watch *watch = states[i].watch;

		if (watch)
			tnr_lease_reopen(&regions->dirty, watch);
		else
			watch = tnr_dirty_add(region, first + i, lane, false);
		watch->last_word = last_word(watch);
		states[i].filled = false;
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

void tnr_dirty_clothe(struct tnr_regions *regions)
{
	struct tnr_watch_set *dirty = &regions->dirty;
	struct tnr_watch *watch, *next;

	for (watch = TAILQ_FIRST(&dirty->lanes[TNR_LANE_BARE]); watch;
	     watch = next) {
		next = TAILQ_NEXT(watch, entry);
		if (watch->closed)
			continue;
		tnr_watch_set_clothe(dirty, watch);
		tnr_watch_set_touch_whole(dirty, watch);
	}
	tnr_watch_set_fill(dirty);
}

void tnr_dirty_remove(struct tnr_regions *regions, struct tnr_watch *watch)
{
	struct tnr_page_state *state = state_of(watch);

	state->watch = NULL;
	((struct tnr_region *)watch->region)->watch_count--;
	tnr_backoff_end(&state->write_backoff, regions->connection->now);
	tnr_watch_set_remove(&regions->dirty, watch);
}

/* I/O has let go of these pages. gpud may let them go stale again. */
static void unkeep(struct tnr_region *region, uint32_t first, uint32_t count)
{
	struct tnr_wire_pages run = { region->id, first, count, 0 };
	bool kept = false;

	for (uint32_t page = first; page < first + count; page++) {
		kept |= region->states[page].kept;
		region->states[page].kept = false;
	}
	if (kept)
		tnr_link_send(region->regions->link, TNR_FRAME_UNKEEP, &run,
			      sizeof(run));
}

/* Takes write access away. Returns false if the pages must stay dirty. */
static bool protect(struct tnr_region *region, uint32_t first, uint32_t count)
{
	bool fetching = false;

	for (uint32_t page = first; page < first + count; page++) {
		struct tnr_page_state *state = &region->states[page];

		/* Only NONE shows whether I/O still reads it. */
		if (state->kept)
			state->granted = TNR_ACCESS_NONE;
		else if (state->granted == TNR_ACCESS_WRITE)
			state->granted = TNR_ACCESS_READ;
		/* Its answer would overwrite what is sent after the fetch. */
		fetching |= state->content == TNR_FETCHING;
	}
	if (tnr_region_reenforce(region, first, count) || fetching)
		return false;
	unkeep(region, first, count);
	return true;
}

void tnr_dirty_protect_closing(struct tnr_regions *regions)
{
	struct tnr_watch_array *closing = &regions->dirty.closing;
	struct tnr_watch **items = closing->items;
	size_t closed = 0;

	tnr_watch_array_sort(closing);
	for (size_t first = 0, end; first < closing->count; first = end) {
		bool protected;

		end = tnr_watch_run_end(closing, first, TNR_MAX_BULK_LENT);
		protected = protect(items[first]->region, items[first]->page,
				    end - first);
		for (size_t i = first; i < end; i++) {
			struct tnr_watch *watch = items[i];

			watch->closed = protected;
			if (protected) {
				items[closed++] = watch;
				continue;
			}
			watch->credit = 0;
			watch->term = state_of(watch)->kept ?
					      tnr_min(2 * watch->term,
						      TNR_LAST_BUSY_TERM) :
					      TNR_FIRST_BUSY_TERM;
			tnr_lease_renew(&regions->dirty, watch,
					regions->connection->now + watch->term);
		}
	}
	closing->count = closed;
}

void tnr_dirty_renew_moved(struct tnr_regions *regions)
{
	const struct tnr_watch_array *moved = &regions->dirty.moved;
	bool in_turn = false;

	for (size_t i = 0; i < moved->count; i++) {
		struct tnr_watch *watch = moved->items[i];

		if (!watch->term)
			continue;
		tnr_lease_renew(&regions->dirty, watch,
				regions->connection->now + watch->term);
		in_turn |= tnr_turn_is_needed(watch->region);
		if (last_word(watch) != watch->last_word)
			state_of(watch)->filled = true;
	}
	if (in_turn)
		tnr_turn_note_write(regions);
}
