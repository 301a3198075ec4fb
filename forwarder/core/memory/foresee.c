// SPDX-License-Identifier: MIT
/* Pages that were touched at some point of one start, and so will be in the next. */
#include "forwarder/core/memory/private.h"

/* A look at these moves them, or is slow, or takes a turn. The last needs no fetch. */
static bool is_foreseeable(const struct tnr_region *region)
{
	return !region->device && !region->joint &&
	       region->kind != TNR_KIND_MANAGED &&
	       region->kind != TNR_KIND_UPLOAD;
}

void tnr_foresee_note(struct tnr_region *region, struct tnr_span span)
{
	struct tnr_regions *regions = region->regions;

	if (regions->notes_touches && is_foreseeable(region) &&
	    regions->touch_count < TNR_FORESEEN_FAULTS)
		regions->touches[regions->touch_count++] =
			(struct tnr_wire_pages){ region->id, span.first,
						 span.count, 0 };
}

struct tnr_reader tnr_regions_take_touches(struct tnr_regions *regions,
					   bool noting)
{
	const size_t size = regions->touch_count * sizeof(*regions->touches);

	regions->touch_count = 0;
	regions->notes_touches = noting;
	return (struct tnr_reader){ (void *)regions->touches, size };
}

/* Its pages are all stale, but an earlier run may have asked for some. */
static void fetch_later(struct tnr_region *region, struct tnr_span span,
			struct tnr_wire_fetch fetch, struct tnr_buffer *later)
{
	struct tnr_page_state *states = region->states + span.first;

	fetch.region = region->id;
	fetch.first = span.first;
	for (; fetch.count < span.count &&
	       tnr_page_needs_fetch(&states[fetch.count]);
	     fetch.count++)
		states[fetch.count].content = TNR_FETCHING;
	if (fetch.count)
		tnr_buffer_put(later, &fetch, sizeof(fetch));
}

void tnr_regions_foresee(struct tnr_regions *regions,
			 const struct tnr_wire_pages *run,
			 struct tnr_buffer *later)
{
	struct tnr_region *region = tnr_map_get(&regions->all, run->region);
	const bool few = run->count <= TNR_LIVELY_PAGES;
	struct tnr_wire_fetch fetch = {
		.flags = TNR_FETCH_PUSH | (few ? TNR_FETCH_QUICK : 0),
		.lease_us = ((few ? TNR_FORESEEN_TERM : TNR_FIRST_TERM) +
			     TNR_TERM_ROUND_TRIPS *
				     regions->connection->round_trip) /
			    TNR_US,
	};
	struct tnr_span span;

	/* An answer must include the pages' own last writes. */
	if (!region || !is_foreseeable(region) || region->detached ||
	    region->moving != TNR_STAYING || regions->dirty.closing.count)
		return;
	span = tnr_region_span(region, run->first,
			       (int64_t)run->first +
				       tnr_min(run->count, TNR_LONGEST_WINDOW));
	if (region->live) {
		fetch.flags |= TNR_FETCH_HASHES;
		tnr_fetch(region, span, fetch);
	} else if (later) {
		fetch_later(region, span, fetch, later);
	}
}
