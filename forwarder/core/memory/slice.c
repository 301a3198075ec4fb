// SPDX-License-Identifier: MIT
/*
 * Slices of a large copy. They need no fault, twin or comparison, and move
 * between the calling thread and the link by a swap of buffers.
 *
 * To the pages' states, a slice that is sent is a write by the GPU.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

#define MAX_ASKED (TNR_STAGES * TNR_STAGE_SIZE / TNR_SLICE_SIZE)

struct headroom {
	struct tnr_frame frame;
	struct tnr_wire_write write;
};

_Static_assert(sizeof(struct headroom) == TNR_SLICE_HEADROOM, "");

struct answer {
	struct tnr_wire_write asked;
	void *target;
	struct tnr_buffer buffer;
	struct tnr_reader bytes;
};

struct tnr_slices {
	struct tnr_slice *waiting;
	/* A queue. Those from @taken up to @arrived have their bytes. */
	struct answer answers[MAX_ASKED];
	unsigned int taken, arrived, asked;
	/* The last to be given back comes first, as it is still in the cache. */
	struct tnr_buffer spares[MAX_ASKED];
	unsigned int spare_count;
};

static void finish(struct tnr_region *region, int error)
{
	struct tnr_slice *slice = region->slices->waiting;

	region->slices->waiting = NULL;
	tnr_map_remove(&region->regions->slicing, region->id);
	region->regions->connection->active = true;
	slice->done(slice, error);
}

static struct tnr_wire_write describe(const struct tnr_region *region,
				      const struct tnr_slice *slice)
{
	return (struct tnr_wire_write){ region->id, ROUND_UP(slice->size, 8),
					slice->offset };
}

/* While it moves, or is parked, gpud's copy is not the one that counts. */
static bool is_usable(const struct tnr_region *region,
		      const struct tnr_slice *slice)
{
	return region->live && region->moving == TNR_STAYING &&
	       region->kind == TNR_KIND_DATA && slice->size <= TNR_SLICE_SIZE &&
	       tnr_fits(slice->offset, ROUND_UP(slice->size, 8),
			region->pages * TNR_PAGE_SIZE);
}

static void try_send(struct tnr_region *region)
{
	struct tnr_slice *slice = region->slices->waiting;
	struct tnr_link *link = region->regions->link;
	struct headroom head = { .write = describe(region, slice) };
	const size_t padding = head.write.size - slice->size;

	if (!is_usable(region, slice)) {
		finish(region, -EAGAIN);
		return;
	}
	if (link->out.size)
		tnr_link_push(link);
	if (link->out.size || tnr_link_congested(link))
		return;

	head.frame = (struct tnr_frame){ sizeof(head.write) + head.write.size,
					 TNR_FRAME_WRITE };
	memcpy(slice->buffer.data, &head, sizeof(head));
	tnr_buffer_put(&slice->buffer, &(uint64_t){ 0 }, padding);
	tnr_buffer_refill(&link->out, &slice->buffer);
	finish(region, 0);
	tnr_link_push(link);
}

static void ask(struct tnr_region *region)
{
	struct tnr_slices *slices = region->slices;
	const struct tnr_slice *slice = slices->waiting;
	struct answer *answer = &slices->answers[slices->asked % MAX_ASKED];

	if (!is_usable(region, slice) ||
	    slices->asked - slices->taken == MAX_ASKED) {
		finish(region, -EAGAIN);
		return;
	}
	*answer = (struct answer){ describe(region, slice), slice->target,
				   .bytes.left = slice->size };
	slices->asked++;
	tnr_link_send(region->regions->link, TNR_FRAME_READ, &answer->asked,
		      sizeof(answer->asked));
	finish(region, 0);
}

static void try_take(struct tnr_region *region)
{
	struct tnr_slices *slices = region->slices;
	struct tnr_slice *slice = slices->waiting;
	const struct answer *answer =
		&slices->answers[slices->taken % MAX_ASKED];

	if (slices->taken == slices->asked) {
		finish(region, -EIO);
		return;
	}
	if (slices->taken == slices->arrived)
		return;
	slices->taken++;
	if (slices->spare_count < MAX_ASKED)
		slices->spares[slices->spare_count++] = slice->buffer;
	else
		tnr_buffer_free(&slice->buffer);
	slice->target = answer->target;
	slice->buffer = answer->buffer;
	slice->bytes = answer->bytes;
	finish(region, 0);
}

void tnr_region_slice(struct tnr_region *region, struct tnr_slice *slice)
{
	if (!region->slices)
		region->slices = tnr_zalloc(sizeof(*region->slices));
	region->slices->waiting = slice;
	if (slice->op == TNR_SLICE_ASK) {
		ask(region);
	} else if (slice->op == TNR_SLICE_TAKE) {
		try_take(region);
	} else {
		tnr_map_put(&region->regions->slicing, region->id, region);
		try_send(region);
	}
}

void tnr_slice_poll(struct tnr_regions *regions)
{
	for (size_t i = regions->slicing.count; i--;)
		try_send(regions->slicing.entries[i].value);
}

int tnr_slice_receive(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_write *sent =
		tnr_reader_get(frame, struct tnr_wire_write);
	struct tnr_region *region;
	struct tnr_slices *slices;
	struct answer *answer;

	if (!sent || sent->size != frame->left)
		return -EPROTO;
	region = tnr_map_get(&regions->all, sent->region);
	if (!region)
		return 0;
	slices = region->slices;
	if (!slices || slices->arrived == slices->asked)
		return -EPROTO;
	answer = &slices->answers[slices->arrived % MAX_ASKED];
	if (memcmp(sent, &answer->asked, sizeof(*sent)) != 0)
		return -EPROTO;

	if (slices->spare_count)
		answer->buffer = slices->spares[--slices->spare_count];
	answer->buffer.size = 0;
	tnr_link_keep(regions->link, frame, &answer->buffer);
	answer->bytes.next = frame->next;
	slices->arrived++;
	regions->connection->active = true;
	if (slices->waiting && slices->waiting->op == TNR_SLICE_TAKE)
		try_take(region);
	return 0;
}

void tnr_slice_end_all(struct tnr_region *region)
{
	struct tnr_slices *slices = region->slices;

	if (!slices)
		return;
	if (slices->waiting)
		finish(region, -EIO);
	for (; slices->taken != slices->arrived; slices->taken++)
		tnr_buffer_free(
			&slices->answers[slices->taken % MAX_ASKED].buffer);
	while (slices->spare_count)
		tnr_buffer_free(&slices->spares[--slices->spare_count]);
	free(slices);
}
