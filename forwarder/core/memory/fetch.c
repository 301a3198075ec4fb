// SPDX-License-Identifier: MIT
/* Asking gpud for pages. */
#include "forwarder/core/memory/private.h"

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

bool tnr_page_needs_fetch(const struct tnr_page_state *state)
{
	return state->content == TNR_STALE && !state->direct;
}

void tnr_fetch(struct tnr_region *region, struct tnr_span wanted,
	       struct tnr_wire_fetch model)
{
	struct tnr_link *link = region->regions->link;
	struct tnr_page_state *states = region->states;
	uint32_t end = wanted.first + wanted.count, next;

	if (region->joint && wanted.count)
		tnr_joint_note_fetch(region, wanted);
	model.region = region->id;
	for (model.first = wanted.first; model.first < end;
	     model.first = next) {
		for (next = model.first;
		     next < end && next - model.first < TNR_MAX_FETCH_PAGES &&
		     tnr_page_needs_fetch(&states[next]);
		     next++)
			states[next].content = TNR_FETCHING;
		model.count = next - model.first;
		if (!model.count) {
			next++;
			continue;
		}
		tnr_link_begin(link, TNR_FRAME_FETCH, &model, sizeof(model));
		if (model.flags & TNR_FETCH_HASHES)
			put_hashes(region, model.first, model.count);
		tnr_link_end(link);
	}
}

void tnr_fetch_to_keep(struct tnr_region *region, struct tnr_span wanted)
{
	static const struct tnr_wire_fetch keep = {
		.flags = TNR_FETCH_KEEP | TNR_FETCH_PUSH | TNR_FETCH_HASHES,
		.lease_us = 1,
	};

	tnr_fetch(region, wanted, keep);
}
