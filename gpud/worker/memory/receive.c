// SPDX-License-Identifier: MIT
/*
 * What the client's CPU wrote reaches the memory that the GPU reads.
 *
 * A batch does not say which of its stores came last, so no order of landing is
 * safe while work runs. Unless it is one single store, a batch lands only while
 * the channels are idle or paused. A pause is slow, so until then it is held.
 */
#include "gpud/worker/worker.h"

#include <errno.h>

#define MAX_HELD_SIZE (64UL << 20)
#define MAX_HELD_FRAMES 1024

static void aim(struct tnr_worker *worker, struct tnr_real_region *region,
		uint32_t page, struct tnr_patch *patch)
{
	struct tnr_watch *watch = region->watches[page];

	patch->live = region->base + page * TNR_PAGE_SIZE;
	if (!watch)
		return;
	if (watch->lane != TNR_LANE_BARE)
		patch->twin = watch->twin;
	watch->quiet_batches = 0;
	if (watch->term)
		watch->expires = worker->now + watch->term;
}

static int land(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_pages *run =
		tnr_reader_get(frame, struct tnr_wire_pages);
	struct tnr_patch patches[TNR_MAX_FRAME_PAGES];
	struct tnr_real_region *region;

	if (!run || run->count > TNR_MAX_FRAME_PAGES)
		return -EPROTO;
	region = tnr_real_region_find(worker, run->region, run->first,
				      run->count);
	if (!region || !region->writable)
		return -EPROTO;

	for (uint32_t i = 0; i < run->count; i++) {
		if (!tnr_patch_decode(frame, &patches[i]))
			return -EPROTO;
		if (region->base)
			aim(worker, region, run->first + i, &patches[i]);
	}
	tnr_patches_apply(&worker->watched.helpers, patches, run->count,
			  region->backing == TNR_BACKING_DEVICE);
	worker->unacked_pages += run->count;
	return 0;
}

static void acknowledge(struct tnr_worker *worker, uint32_t batches)
{
	struct tnr_wire_commit ack = { .ack = worker->batches += batches };

	if (worker->unacked_pages < TNR_ACK_PAGES)
		return;
	tnr_link_send(&worker->link, TNR_FRAME_COMMIT, &ack, sizeof(ack));
	worker->unacked_pages = 0;
}

static bool next_held(struct tnr_reader *all, struct tnr_reader *frame)
{
	const struct tnr_frame *header = tnr_reader_get(all, struct tnr_frame);

	if (!header)
		return false;
	*frame = (struct tnr_reader){ tnr_reader_take(all, header->size),
				      header->size };
	return frame->next;
}

#define for_each_held(frame, held)                               \
	for (struct tnr_reader frame,                            \
	     all = { (held)->frames.data, (held)->frames.size }; \
	     next_held(&all, &frame);)

static bool is_one_store(const struct tnr_held *held)
{
	if (held->frame_count == 1 && held->batches)
		for_each_held(frame, held)
			return tnr_patch_is_one_store(frame);
	return false;
}

void tnr_receive_held(struct tnr_worker *worker)
{
	struct tnr_held *held = &worker->held;

	if (!held->frame_count)
		return;
	if (!is_one_store(held))
		tnr_channels_pause(worker);
	for_each_held(frame, held)
		if (land(worker, &frame))
			tnr_worker_give_up(worker,
					   "a patch breaks the protocol");
	acknowledge(worker, held->batches);
	tnr_buffer_reset(&held->frames);
	*held = (struct tnr_held){ .frames = held->frames };
}

void tnr_receive_held_if_due(struct tnr_worker *worker)
{
	const struct tnr_held *held = &worker->held;
	uint64_t longest =
		tnr_min(TNR_LONGEST_HOLD + held->frames.size / TNR_PAGE_SIZE *
						   TNR_HOLD_PAGE_TIME,
			TNR_LONGEST_BULK_HOLD);

	if (held->frame_count &&
	    (is_one_store(held) || !tnr_channels_are_running(worker) ||
	     tnr_now() >= tnr_min(held->quiet_at, held->since + longest)))
		tnr_receive_held(worker);
}

bool tnr_receive_holds(const struct tnr_worker *worker, uint32_t region,
		       uint32_t first, uint32_t count)
{
	for_each_held(frame, &worker->held) {
		const struct tnr_wire_pages *run = (void *)frame.next;

		if (run->region == region &&
		    run->first < (uint64_t)first + count &&
		    first < (uint64_t)run->first + run->count)
			return true;
	}
	return false;
}

int tnr_receive_patch(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame)
{
	const struct tnr_frame header = { frame->left, type };
	const struct tnr_wire_pages *run = (void *)frame->next;
	struct tnr_held *held = &worker->held;

	if (frame->left < sizeof(*run) || frame->left % 8)
		return -EPROTO;
	worker->batch_open = true;
	if (held->frame_count == MAX_HELD_FRAMES ||
	    held->frames.size > MAX_HELD_SIZE ||
	    (type == TNR_FRAME_FLAGLESS_PATCH &&
	     tnr_receive_holds(worker, run->region, run->first, run->count)))
		tnr_receive_held(worker);
	if (type == TNR_FRAME_FLAGLESS_PATCH ||
	    (!held->frame_count && !tnr_channels_are_running(worker)))
		return land(worker, frame);

	if (!held->frame_count++)
		held->since = tnr_now();
	held->last_pages += run->count;
	tnr_buffer_put(&held->frames, &header, sizeof(header));
	tnr_buffer_put(&held->frames, frame->next, frame->left);
	return 0;
}

int tnr_receive_commit(struct tnr_worker *worker, struct tnr_reader *frame)
{
	struct tnr_held *held = &worker->held;

	if (!tnr_reader_get(frame, struct tnr_wire_commit))
		return -EPROTO;
	worker->batch_open = false;
	if (!held->frame_count) {
		acknowledge(worker, 1);
		return 0;
	}
	held->batches++;
	if (held->last_pages)
		held->quiet_at = tnr_now() + TNR_HOLD_QUIET_TIME +
				 held->last_pages * TNR_HOLD_PAGE_TIME;
	held->last_pages = 0;
	tnr_receive_held_if_due(worker);
	return 0;
}

/* Returns NULL if the frame does not hold them. */
static const void *take_commands(struct tnr_worker *worker, uint32_t type,
				 struct tnr_reader *frame, uint32_t size)
{
	if (type == TNR_FRAME_WRITE)
		return tnr_reader_take(frame, size);
	if (size > TNR_MAX_REWRITE_SIZE ||
	    !tnr_delta_decode(&worker->last_commands, frame,
			      size / sizeof(uint32_t)))
		return NULL;
	return worker->last_commands.words;
}

int tnr_receive_write(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame)
{
	const struct tnr_wire_write *write =
		tnr_reader_get(frame, struct tnr_wire_write);
	const void *data =
		write ? take_commands(worker, type, frame, write->size) : NULL;
	volatile uint32_t *target;

	if (!data)
		return -EPROTO;
	target = tnr_real_region_words(worker, write->region, write->offset,
				       write->size, true);
	if (!target)
		return -EPROTO;
	/* The GPU reads none of it before the SUBMIT that follows. */
	memcpy((void *)target, data, write->size);
	return 0;
}

int tnr_receive_read(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_write *read =
		tnr_reader_get(frame, struct tnr_wire_write);
	struct tnr_link *link = &worker->link;
	volatile uint32_t *source;

	if (!read || read->size > TNR_MAX_READ_SIZE)
		return -EPROTO;
	source = tnr_real_region_words(worker, read->region, read->offset,
				       read->size, false);
	if (!source)
		return -EPROTO;
	tnr_link_begin(link, TNR_FRAME_BYTES, read, sizeof(*read));
	tnr_helpers_move(&worker->watched.helpers,
			 tnr_buffer_reserve(&link->out, read->size),
			 (const void *)source, read->size);
	link->out.size += read->size;
	tnr_link_end(link);
	tnr_link_push(link);
	return 0;
}

int tnr_receive_peek(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_word *peek =
		tnr_reader_get(frame, struct tnr_wire_word);
	struct tnr_wire_word answer;
	volatile uint32_t *word;

	if (!peek)
		return -EPROTO;
	word = tnr_real_region_words(worker, peek->region, peek->offset,
				     sizeof(*word), false);
	if (!word)
		return -EPROTO;
	answer = (struct tnr_wire_word){ peek->region, *word, peek->offset };
	tnr_link_send(&worker->link, TNR_FRAME_WORD, &answer, sizeof(answer));
	return 0;
}
