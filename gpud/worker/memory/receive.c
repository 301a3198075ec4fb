// SPDX-License-Identifier: MIT
/* What the client's CPU wrote reaches the memory that the GPU reads. */
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"

#include <errno.h>

static void aim(struct tnr_worker *worker, struct tnr_real_region *region,
		uint32_t page, struct tnr_patch *patch)
{
	struct tnr_watch *watch = region->watches[page];

	patch->live = region->base + page * TNR_PAGE_SIZE;
	if (!watch)
		return;
	/* Nothing scans while a batch is open, so the twin may run ahead. */
	patch->twin = watch->twin;
	watch->quiet_batches = 0;
	if (watch->term)
		watch->expires = worker->now + watch->term;
}

int tnr_receive_patch(struct tnr_worker *worker, struct tnr_reader *frame)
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
	tnr_landing_add(&worker->landing, &worker->watched.helpers, patches,
			run->count, region->id,
			region->backing == TNR_BACKING_DEVICE);
	worker->batch_open = true;
	worker->unacked_pages += run->count;
	return 0;
}

int tnr_receive_commit(struct tnr_worker *worker, struct tnr_reader *frame)
{
	struct tnr_wire_commit ack = { .ack = ++worker->batches };

	if (!tnr_reader_get(frame, struct tnr_wire_commit))
		return -EPROTO;
	tnr_landing_finish(&worker->landing);
	worker->batch_open = false;

	if (worker->unacked_pages >= TNR_ACK_PAGES) {
		tnr_link_send(&worker->link, TNR_FRAME_COMMIT, &ack,
			      sizeof(ack));
		worker->unacked_pages = 0;
	}
	return 0;
}

/* The place of @size bytes, which start and end on a word; or NULL. */
static volatile uint32_t *find_words(struct tnr_worker *worker, uint32_t id,
				     uint64_t offset, uint64_t size, bool write)
{
	struct tnr_real_region *region = tnr_map_get(&worker->regions, id);

	if (!region || !region->base || (write && !region->writable) ||
	    (offset | size) % sizeof(uint32_t) ||
	    !tnr_fits(offset, size, region->pages * TNR_PAGE_SIZE))
		return NULL;
	return (uint32_t *)(region->base + offset);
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
	target = find_words(worker, write->region, write->offset, write->size,
			    true);
	if (!target)
		return -EPROTO;
	/* The GPU reads none of it before the SUBMIT that follows. */
	memcpy((void *)target, data, write->size);
	return 0;
}

static volatile uint32_t *find_put(struct tnr_worker *worker,
				   const struct tnr_wire_submit *submit)
{
	return find_words(worker, submit->put.region, submit->put.offset,
			  sizeof(uint32_t), true);
}

void tnr_receive_held_submit(struct tnr_worker *worker)
{
	struct tnr_wire_submit *submit = &worker->submit;
	struct tnr_real_region *usermode;
	volatile uint32_t *put;

	if (!submit->usermode)
		return;
	usermode = tnr_map_get(&worker->usermodes, submit->usermode);
	put = find_put(worker, submit);

	/* Rings are write-combined: only a fence keeps these stores in order. */
	__builtin_ia32_sfence();
	*put = submit->put.value;
	__builtin_ia32_mfence();
	/* Stores to different BARs may pass each other, but a read cannot. */
	if (usermode->flags & TNR_REGION_ERRORS)
		(void)*put;
	tnr_driver_ring(usermode->base, submit->submit_token);
	submit->usermode = 0;
}

int tnr_receive_submit(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_submit *submit =
		tnr_reader_get(frame, struct tnr_wire_submit);
	struct tnr_real_region *usermode;

	if (!submit || !submit->usermode || !find_put(worker, submit))
		return -EPROTO;
	usermode = tnr_map_get(&worker->usermodes, submit->usermode);
	if (!usermode || !usermode->writable)
		return -EPROTO;

	if (submit->put.region != worker->submit.put.region ||
	    submit->put.offset != worker->submit.put.offset)
		tnr_receive_held_submit(worker);
	worker->submit = *submit;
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
	word = find_words(worker, peek->region, peek->offset, sizeof(*word),
			  false);
	if (!word)
		return -EPROTO;
	answer = (struct tnr_wire_word){ peek->region, *word, peek->offset };
	tnr_link_send(&worker->link, TNR_FRAME_WORD, &answer, sizeof(answer));
	return 0;
}
