// SPDX-License-Identifier: MIT
/*
 * Puts the GPU's bytes into pages, around those that the CPU has written
 * meanwhile. receive.c decides when.
 */
#include "forwarder/core/memory/private.h"
#include "lib/base/log.h"

#include <errno.h>

/* The GPU cannot write there, and we would crash if we did. */
static bool is_read_only(const struct tnr_region *region)
{
	return tnr_region_is_pinned(region) && !region->writable;
}

static void aim(struct tnr_region *region, uint32_t page, uint32_t ack,
		struct tnr_patch *patch)
{
	const struct tnr_watch *watch = region->states[page].watch;

	tnr_unacked_filter(region, page, ack, &patch->changes);
	patch->live = tnr_region_page(region, page);
	patch->twin = watch ? watch->twin : NULL;
}

static void audit_upload(const struct tnr_region *region)
{
	if (region->kind == TNR_KIND_UPLOAD && region->regions->audit)
		tnr_log("audit: FAILED: the GPU has written to libcuda's upload buffer");
}

static int apply_patches(struct tnr_run run, struct tnr_reader *frame)
{
	struct tnr_regions *regions = run.region->regions;
	struct tnr_patch patches[TNR_MAX_FRAME_PAGES];
	uint32_t count = run.wire->count;

	audit_upload(run.region);
	tnr_reader_take(frame, sizeof(*run.wire));
	for (uint32_t i = 0; i < count; i++) {
		uint32_t page = run.wire->first + i;

		if (!tnr_patch_decode(frame, &patches[i]))
			return -EPROTO;
		if (run.region->states[page].content == TNR_VALID &&
		    !is_read_only(run.region))
			aim(run.region, page, run.wire->ack, &patches[i]);
	}

	if (tnr_region_is_pinned(run.region) ||
	    run.region->kind == TNR_KIND_COUNTERS)
		tnr_landing_add(&regions->landing, &regions->dirty.helpers,
				patches, count, run.region->id, false);
	else
		tnr_patches_apply(&regions->dirty.helpers, patches, count);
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
	tnr_patches_apply(&region->regions->dirty.helpers, &patch, 1);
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
	if (content->sent)
		audit_upload(region);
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
