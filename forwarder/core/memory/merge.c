// SPDX-License-Identifier: MIT
/*
 * Puts the GPU's bytes into pages, around those that the CPU has written
 * meanwhile. receive.c decides when.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

struct tnr_pinned_store {
	struct tnr_transfer transfer;
	uint64_t masks[TNR_PAGE_LINES];
};

/* The page's twin has the bytes, until tnr_merge_pinned(). */
static void keep_for_pinned(struct tnr_region *region, uint32_t page,
			    struct tnr_patch *patch)
{
	struct tnr_pinned_store store = { .transfer = { region->memory, page,
							patch->twin, NULL } };

	tnr_for_each_bit(line, patch->changes.lines)
		store.masks[line] = tnr_changes_mask(&patch->changes, line);
	tnr_buffer_put(&region->regions->pinned_stores, &store, sizeof(store));
	patch->live = NULL;
}

/* Returns the number of its line, or -1. */
static int find_single_store(const struct tnr_pinned_store *store)
{
	int found = -1;

	for (int line = 0; line < TNR_PAGE_LINES; line++) {
		if (!store->masks[line])
			continue;
		if (found >= 0 || !tnr_mask_within(store->masks[line], 16))
			return -1;
		found = line;
	}
	return found;
}

void tnr_merge_pinned(struct tnr_regions *regions)
{
	struct tnr_pinned_store *stores = (void *)regions->pinned_stores.data;
	size_t count = regions->pinned_stores.size / sizeof(*stores);
	int line = count == 1 ? find_single_store(stores) : -1;
	struct tnr_port *port = regions->connection->port;
	struct tnr_transfer *transfers;

	if (line >= 0) {
		const struct tnr_transfer *one = &stores->transfer;
		size_t at = line * TNR_LINE_SIZE;

		tnr_page->merge(tnr_region_page(one->memory->owner, one->page) +
					at,
				one->copy + at, stores->masks[line]);
	} else if (count) {
		transfers = tnr_zalloc(count * sizeof(*transfers));
		for (size_t i = 0; i < count; i++) {
			transfers[i] = stores[i].transfer;
			transfers[i].masks = stores[i].masks;
		}
		port->ops->transfer(port, transfers, count);
		regions->connection->stats.hides++;
		free(transfers);
	}
	tnr_buffer_reset(&regions->pinned_stores);
}

static void aim(struct tnr_region *region, uint32_t page, uint32_t ack,
		struct tnr_patch *patch)
{
	const struct tnr_watch *watch = region->states[page].watch;

	tnr_unacked_filter(region, page, ack, &patch->changes);
	patch->live = tnr_region_page(region, page);
	patch->twin = watch && watch->lane != TNR_LANE_BARE ? watch->twin :
							      NULL;
}

static int apply_patches(struct tnr_run run, struct tnr_reader *frame)
{
	struct tnr_regions *regions = run.region->regions;
	struct tnr_patch patches[TNR_MAX_FRAME_PAGES];
	uint32_t count = run.wire->count;

	tnr_reader_take(frame, sizeof(*run.wire));
	for (uint32_t i = 0; i < count; i++) {
		uint32_t page = run.wire->first + i;

		if (!tnr_patch_decode(frame, &patches[i]))
			return -EPROTO;
		/* Read-only: the GPU cannot write there, and we would crash. */
		if (run.region->states[page].content != TNR_VALID ||
		    (run.region->kind == TNR_KIND_PINNED &&
		     !run.region->writable))
			continue;
		aim(run.region, page, run.wire->ack, &patches[i]);
		if (tnr_page_is_pinned(run.region, page))
			keep_for_pinned(run.region, page, &patches[i]);
	}
	tnr_patches_apply(&regions->dirty.helpers, patches, count, false);
	return 0;
}

/* I/O has kept this page dirty, and may be writing to it now. */
static void merge_content(struct tnr_region *region, uint32_t page,
			  uint32_t ack, const uint8_t *content)
{
	_Alignas(TNR_LINE_SIZE) uint8_t theirs[TNR_PAGE_SIZE];
	_Alignas(TNR_LINE_SIZE) uint8_t base[TNR_PAGE_SIZE];
	struct tnr_patch patch = { .data = theirs };

	memcpy(theirs, content, sizeof(theirs));
	memcpy(base, region->states[page].watch->twin, sizeof(base));
	/* With every line listed, the page itself is the packed data. */
	patch.changes.lines = patch.changes.partial = UINT64_MAX;
	tnr_page->diff(theirs, base, &patch.changes);
	aim(region, page, ack, &patch);
	tnr_patches_apply(&region->regions->dirty.helpers, &patch, 1, false);
}

static int apply_content(struct tnr_run run, struct tnr_reader *frame)
{
	const struct tnr_wire_content *content =
		tnr_reader_get(frame, struct tnr_wire_content);
	struct tnr_page_copy copies[TNR_MAX_FRAME_PAGES];
	struct tnr_region *region = run.region;
	size_t copy_count = 0;

	if (!content)
		return -EPROTO;
	region->hashes_pay = (uint32_t)__builtin_popcountll(content->sent) <
			     run.wire->count;

	for (uint32_t i = 0; i < run.wire->count; i++) {
		uint32_t page = run.wire->first + i;
		struct tnr_page_state *state = &region->states[page];
		const uint8_t *data = NULL;

		if (content->sent >> i & 1) {
			data = tnr_reader_take(frame, TNR_PAGE_SIZE);
			if (!data)
				return -EPROTO;
		}
		if (state->content != TNR_FETCHING)
			continue;
		state->content = TNR_VALID;
		if (data && state->watch)
			merge_content(region, page, run.wire->ack, data);
		else if (data)
			copies[copy_count++] = (struct tnr_page_copy){
				tnr_region_page(region, page), data
			};
	}
	tnr_helpers_copy(&region->regions->dirty.helpers, copies, copy_count,
			 tnr_region_page(region, run.wire->first));
	return 0;
}

int tnr_merge_frame(struct tnr_run run, uint32_t type, struct tnr_reader *frame)
{
	return type == TNR_FRAME_PATCH ? apply_patches(run, frame) :
					 apply_content(run, frame);
}
