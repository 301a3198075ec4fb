// SPDX-License-Identifier: MIT
/*
 * Pages that are never compared with a twin: what the GPU reads of them is sent
 * by name. For a pushbuffer, TNR_AUDIT=1 checks that no other byte changes.
 */
#include "forwarder/core/memory/private.h"
#include "lib/base/log.h"

#include <stdlib.h>

#define MAX_WRITE_SIZE (1UL << 20)
#define MAX_AUDITED_GAP (64UL << 10)

void tnr_region_make_direct(struct tnr_region *region, uint32_t first,
			    uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++) {
		struct tnr_wire_pages run = { region->id, page, 1, 0 };
		struct tnr_page_state *state = &region->states[page];

		if (state->watch)
			tnr_dirty_remove(region->regions, state->watch);
		state->direct++;
		/* Or gpud would send our commands back, only to be ignored. */
		if (state->content == TNR_VALID)
			tnr_link_send(region->regions->link, TNR_FRAME_FORGET,
				      &run, sizeof(run));
		state->content = TNR_STALE;
		state->hidden = false;
		/* Most of a pushbuffer is never used. Its first faults map it. */
		if (region->kind != TNR_KIND_PUSHBUFFER)
			state->granted = TNR_ACCESS_WRITE;
	}
	tnr_region_enforce(region, first, count);
}

void tnr_region_end_direct(struct tnr_region *region, uint32_t first,
			   uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++)
		if (!--region->states[page].direct)
			region->states[page].granted = TNR_ACCESS_NONE;
	tnr_region_enforce(region, first, count);
}

void tnr_region_send_direct(struct tnr_region *region, uint64_t offset,
			    uint64_t size)
{
	struct tnr_link *link = region->regions->link;

	while (size) {
		struct tnr_wire_write write = { region->id,
						tnr_min(size, MAX_WRITE_SIZE),
						offset };

		tnr_link_begin(link, TNR_FRAME_WRITE, &write, sizeof(write));
		tnr_buffer_put(&link->out, region->memory->view + offset,
			       write.size);
		tnr_link_end(link);
		offset += write.size;
		size -= write.size;
	}
}

static void send_commands(struct tnr_region *region, uint64_t offset,
			  uint64_t size)
{
	struct tnr_wire_write write = { region->id, size, offset };
	struct tnr_regions *regions = region->regions;

	if (size < TNR_MIN_REWRITE_SIZE || size > TNR_MAX_REWRITE_SIZE) {
		tnr_region_send_direct(region, offset, size);
		return;
	}
	tnr_link_begin(regions->link, TNR_FRAME_REWRITE, &write, sizeof(write));
	tnr_delta_encode(&regions->last_commands, &regions->link->out,
			 (const uint32_t *)(region->memory->view + offset),
			 size / sizeof(uint32_t));
	tnr_link_end(regions->link);
}

void tnr_pushbuffer_begin(struct tnr_region *region)
{
	size_t size = region->pages * TNR_PAGE_SIZE;

	if (region->regions->audit)
		region->sent_copy =
			memcpy(tnr_zalloc(size), region->memory->view, size);
	tnr_region_make_direct(region, 0, region->pages);
	tnr_region_keep_on_loss(region);
}

static size_t audit(struct tnr_region *region, uint64_t start, uint64_t end)
{
	const uint8_t *view = region->memory->view;
	size_t unsent = 0, first = 0;

	if (!memcmp(view + start, region->sent_copy + start, end - start))
		return 0;
	for (uint64_t at = start; at < end; at++)
		if (view[at] != region->sent_copy[at] && !unsent++)
			first = at;
	tnr_log("audit: FAILED: %zu pushbuffer bytes from %#zx on changed, and no ring entry named them",
		unsent, first);
	return unsent;
}

void tnr_region_send_commands(struct tnr_region *region, uint64_t offset,
			      uint64_t size, uint64_t resume)
{
	if (region->kind != TNR_KIND_PUSHBUFFER)
		return;
	send_commands(region, offset, size);
	if (!region->sent_copy)
		return;
	/* The last look cannot see what a later lap has written over. */
	if (resume && resume < offset && offset - resume <= MAX_AUDITED_GAP)
		audit(region, resume, offset);
	memcpy(region->sent_copy + offset, region->memory->view + offset, size);
}

void tnr_pushbuffer_end(struct tnr_region *region)
{
	if (!region->sent_copy)
		return;
	if (!audit(region, 0, region->pages * TNR_PAGE_SIZE))
		tnr_log("audit: ring entries named every pushbuffer byte that changed");
	free(region->sent_copy);
}
