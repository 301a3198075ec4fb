// SPDX-License-Identifier: MIT
/*
 * Registered memory moves as a whole: to gpud before the GPU gets it, and back
 * before the application does. Neither holds up the loop, or keeps a second copy.
 */
#include "forwarder/core/memory/private.h"

#define STEP_PAGES TNR_LONGEST_WINDOW
#define PAGES_IN_FLIGHT (TNR_CONGESTED_SIZE / TNR_PAGE_SIZE)

static void begin(struct tnr_region *region, int moving)
{
	region->moving = moving;
	region->moved = region->arrived = region->leased_first;
	tnr_map_put(&region->regions->moving, region->id, region);
}

void tnr_region_upload(struct tnr_region *region)
{
	begin(region, TNR_UPLOADING);
}

void tnr_region_return(struct tnr_region *region)
{
	begin(region, TNR_RETURNING);
}

void tnr_region_keep_edges(struct tnr_region *region)
{
	if (!region->memory->shares_edges)
		return;
	tnr_fetch_to_keep(region, (struct tnr_span){ 0, 1 });
	tnr_fetch_to_keep(region, (struct tnr_span){ region->pages - 1, 1 });
}

void tnr_region_give_back(struct tnr_region *region)
{
	struct tnr_port *port = region->regions->connection->port;

	port->ops->give_back(port, region->memory);
}

/* A page that I/O holds is watched, and so goes with the next batch. */
static bool needs_upload(const struct tnr_region *region, uint32_t page)
{
	static const _Alignas(TNR_LINE_SIZE) uint8_t zeros[TNR_PAGE_SIZE];

	return !region->states[page].watch && !region->states[page].sent_in &&
	       !tnr_page->equal(tnr_region_page(region, page), zeros);
}

/* gpud's copy starts as zeros. The pages here stay stale, but are right. */
static bool upload_step(struct tnr_region *region)
{
	uint32_t end = tnr_min(region->moved + STEP_PAGES, region->leased_end);

	for (uint32_t page = region->moved, next; page < end; page = next + 1) {
		for (next = page; next < end && needs_upload(region, next);)
			next++;
		tnr_region_send_direct(region, page * TNR_PAGE_SIZE,
				       (next - page) * TNR_PAGE_SIZE);
	}
	region->moved = end;
	return end == region->leased_end;
}

/* Nothing goes stale meanwhile, since the GPU can write no more. */
static bool return_step(struct tnr_region *region)
{
	static const struct tnr_wire_fetch once = {
		.flags = TNR_FETCH_HASHES | TNR_FETCH_FLAGLESS, .lease_us = 1
	};
	const struct tnr_page_state *states = region->states;
	struct tnr_regions *regions = region->regions;
	struct tnr_span span = tnr_region_span(region, region->moved,
					       region->moved + STEP_PAGES);

	if (span.count && region->moved - region->arrived < PAGES_IN_FLIGHT) {
		/* The answer must include the pages' own last writes. */
		if (regions->dirty.closing.count)
			tnr_regions_send(regions);
		tnr_fetch(region, span, once);
		region->moved += span.count;
		regions->connection->active = true;
	}
	while (region->arrived < region->moved &&
	       states[region->arrived].content != TNR_FETCHING &&
	       !states[region->arrived].hidden)
		region->arrived++;
	return region->arrived == region->leased_end;
}

static bool has_lost_pages(const struct tnr_region *region)
{
	for (uint32_t page = 0; page < region->pages; page++)
		if (region->states[page].content == TNR_LOST)
			return true;
	return false;
}

static void detach(struct tnr_region *region)
{
	for (uint32_t page = 0; page < region->pages; page++) {
		struct tnr_page_state *state = &region->states[page];
		const bool lost = state->content == TNR_LOST;

		if (state->watch)
			tnr_dirty_remove(region->regions, state->watch);
		*state = (struct tnr_page_state){
			.direct = !lost,
			.content = lost ? TNR_LOST : TNR_STALE,
			.granted = lost ? TNR_ACCESS_LOST : TNR_ACCESS_WRITE,
			.access = state->access,
		};
	}
	tnr_region_enforce(region, 0, region->pages);
	region->regions->owed -= region->owed;
	region->owed = 0;
	region->live = false;
	region->detached = true;
}

bool tnr_region_is_detached(const struct tnr_region *region)
{
	return region->detached;
}

void tnr_region_attach(struct tnr_region *region)
{
	for (uint32_t page = 0; page < region->pages; page++) {
		struct tnr_page_state *state = &region->states[page];

		if (state->direct)
			state->granted = TNR_ACCESS_NONE;
		state->direct = 0;
	}
	tnr_region_enforce(region, 0, region->pages);
	region->detached = false;
	tnr_io_adopt(region);
	tnr_region_upload(region);
}

void tnr_move_poll(struct tnr_regions *regions)
{
	struct tnr_region *region;
	bool uploading;

	if (!regions->moving.count || tnr_link_congested(regions->link))
		return;
	region = regions->moving.entries[0].value;
	uploading = region->moving == TNR_UPLOADING;
	regions->connection->active |= uploading;
	if (!(uploading ? upload_step(region) : return_step(region)))
		return;

	if (uploading)
		tnr_region_keep_edges(region);
	else if (region->kind != TNR_KIND_BORROWED)
		detach(region);
	else if (!has_lost_pages(region))
		tnr_region_give_back(region);
	region->moving = TNR_STAYING;
	tnr_map_remove(&regions->moving, region->id);
	regions->connection->active = true;
	regions->ops->moved(regions->context, region->owner);
}
