// SPDX-License-Identifier: MIT
/*
 * Writes that cross on the wire. gpud applies ours after it has sent the GPU's,
 * so ours is the value that stays there. For both hosts to agree, we must pass
 * over the GPU's value of exactly those bytes.
 */
#include "forwarder/core/memory/private.h"

/* The encoded changes follow. */
struct record {
	uint32_t size, batch, region, page;
};

static bool is_after(uint32_t batch, uint32_t ack)
{
	return (int32_t)(batch - ack) > 0;
}

void tnr_unacked_add(struct tnr_regions *regions, const struct tnr_watch *watch)
{
	struct tnr_region *region = watch->region;
	struct record record = { 0, regions->batches, region->id, watch->page };
	struct tnr_buffer *log = &regions->unacked;
	size_t start = log->size;

	tnr_buffer_put(log, &record, sizeof(record));
	tnr_changes_encode(log, watch->changes);
	tnr_put32(log->data, start, log->size - start);
	region->states[watch->page].sent_in = regions->batches;
}

void tnr_unacked_trim(struct tnr_regions *regions, uint32_t ack)
{
	struct tnr_buffer *log = &regions->unacked;
	size_t start = regions->unacked_start;

	while (start < log->size) {
		const struct record *record = (void *)(log->data + start);

		if (is_after(record->batch, ack))
			break;
		start += record->size;
	}
	if (start > log->size / 2) {
		log->size -= start;
		memmove(log->data, log->data + start, log->size);
		start = 0;
	}
	regions->unacked_start = start;
}

void tnr_unacked_filter(struct tnr_region *region, uint32_t page, uint32_t ack,
			struct tnr_changes *changes)
{
	const struct tnr_buffer *log = &region->regions->unacked;
	const struct record *record;

	if (!is_after(region->states[page].sent_in, ack))
		return;

	for (size_t at = region->regions->unacked_start; at < log->size;
	     at += record->size) {
		struct tnr_changes ours;
		struct tnr_reader in;

		record = (void *)(log->data + at);
		if (record->region != region->id || record->page != page ||
		    !is_after(record->batch, ack))
			continue;
		in = (struct tnr_reader){ (void *)(record + 1),
					  record->size - sizeof(*record) };
		if (!tnr_changes_decode(&in, &ours))
			continue;
		tnr_for_each_bit(line, ours.lines & changes->lines)
			tnr_changes_set(changes, line,
					tnr_changes_mask(changes, line) &
						~tnr_changes_mask(&ours, line));
	}
}
