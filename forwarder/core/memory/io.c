// SPDX-License-Identifier: MIT
/*
 * I/O that has pinned a page reads and writes it with no fault, so that page may
 * not be stale. If it goes stale all the same, gpud is told to keep it, and all
 * that gpud has sent since waits until the page is right again: the application
 * cannot learn of the GPU's write before its I/O would see it.
 */
#include "forwarder/core/memory/private.h"

void tnr_io_keep(struct tnr_region *region, uint32_t first, uint32_t count)
{
	struct tnr_regions *regions = region->regions;
	uint32_t end = first + count, next;

	for (; first < end; first = next + 1) {
		for (next = first; next < end; next++) {
			struct tnr_page_state *state = &region->states[next];
			struct tnr_watch *watch = state->watch;

			if (!state->in_io || !tnr_page_needs_fetch(state))
				break;
			/* Each try to close it asks if the I/O has let go. */
			if (!watch) {
				watch = tnr_dirty_add(region, next,
						      TNR_LANE_BULK, false);
				watch->term = TNR_FIRST_BUSY_TERM;
			}
			tnr_lease_reopen(&regions->dirty, watch);
			tnr_lease_renew(&regions->dirty, watch,
					regions->connection->now + watch->term);
			state->kept = true;
		}
		tnr_watch_set_fill(&regions->dirty);
		tnr_fetch_to_keep(region,
				  (struct tnr_span){ first, next - first });
		region->owed += next - first;
		regions->owed += next - first;
	}
}

void tnr_io_adopt(struct tnr_region *region)
{
	for (uint32_t page = 0; page < region->pages; page++)
		if (region->states[page].in_io)
			tnr_dirty_add(region, page, TNR_LANE_BULK, true)->term =
				TNR_FIRST_BUSY_TERM;
	tnr_io_keep(region, 0, region->pages);
}

static bool is_owed(const struct tnr_page_state *state)
{
	return state->kept && state->content == TNR_FETCHING;
}

/* Takes what a frame brings of such pages, ahead of its turn. */
static void take_owed(struct tnr_regions *regions, uint32_t type,
		      struct tnr_reader frame)
{
	struct tnr_run run = { .wire = (void *)frame.next };
	uint32_t settled = 0;

	if (frame.left < sizeof(*run.wire))
		return;
	run.region = tnr_map_get(&regions->all, run.wire->region);
	if (!run.region || !run.region->owed ||
	    !tnr_fits(run.wire->first, run.wire->count, run.region->pages) ||
	    (type == TNR_FRAME_CONTENT &&
	     run.wire->count > TNR_MAX_FRAME_PAGES))
		return;

	for (uint32_t i = 0; i < run.wire->count; i++) {
		struct tnr_page_state *state =
			&run.region->states[run.wire->first + i];

		if (!is_owed(state))
			continue;
		/* To threads it is too new, until its own batch has landed. */
		state->hidden = type == TNR_FRAME_CONTENT;
		if (type == TNR_FRAME_LOST)
			state->content = TNR_LOST;
		settled++;
	}
	run.region->owed -= settled;
	regions->owed -= settled;
	/* In its turn the frame is checked again, and changes nothing more. */
	if (settled && type == TNR_FRAME_CONTENT)
		tnr_merge_frame(run, type, &frame);
}

bool tnr_regions_defer(struct tnr_regions *regions, uint32_t type,
		       struct tnr_reader frame)
{
	const struct tnr_frame header = { frame.left, type };
	struct tnr_buffer *deferred = &regions->deferred;

	if (!regions->owed || type == TNR_FRAME_FAREWELL)
		return false;
	if (type == TNR_FRAME_CONTENT || type == TNR_FRAME_LOST)
		take_owed(regions, type, frame);
	tnr_buffer_put(deferred, &header, sizeof(header));
	memcpy(tnr_buffer_reserve(deferred, ROUND_UP(frame.left, 8)),
	       frame.next, frame.left);
	deferred->size += ROUND_UP(frame.left, 8);
	return true;
}

uint32_t tnr_regions_next_deferred(struct tnr_regions *regions,
				   struct tnr_reader *frame)
{
	struct tnr_buffer *deferred = &regions->deferred;
	const struct tnr_frame *header;

	if (regions->owed || !deferred->size)
		return 0;
	if (regions->deferred_start == deferred->size) {
		tnr_buffer_reset(deferred);
		regions->deferred_start = 0;
		return 0;
	}
	header = (void *)(deferred->data + regions->deferred_start);
	*frame = (struct tnr_reader){ (void *)(header + 1), header->size };
	regions->deferred_start += sizeof(*header) + ROUND_UP(header->size, 8);
	return header->type;
}
