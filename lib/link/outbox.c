// SPDX-License-Identifier: MIT
#include "lib/link/outbox.h"
#include "lib/base/tuning.h"

struct tnr_chunk {
	struct tnr_chunk *next;
	uint64_t start;
	/* It never moves, since a flow may be reading it. */
	struct tnr_buffer bytes;
};

static struct tnr_chunk *new_chunk(struct tnr_outbox *outbox)
{
	struct tnr_chunk *chunk = outbox->spares;

	if (!chunk)
		return tnr_zalloc(sizeof(*chunk));
	outbox->spares = chunk->next;
	outbox->spare_capacity -= chunk->bytes.capacity;
	chunk->next = NULL;
	chunk->bytes.size = 0;
	return chunk;
}

static void append(struct tnr_outbox *outbox, struct tnr_chunk *chunk)
{
	chunk->start = outbox->end;
	if (outbox->newest)
		outbox->newest->next = chunk;
	else
		outbox->current = outbox->oldest = chunk;
	outbox->newest = chunk;
}

void tnr_outbox_add(struct tnr_outbox *outbox, struct tnr_buffer *bytes)
{
	struct tnr_chunk *chunk = outbox->newest;
	const size_t size = bytes->size;

	if (!size)
		return;
	if (size > TNR_COPIED_SIZE) {
		chunk = new_chunk(outbox);
		tnr_buffer_refill(&chunk->bytes, bytes);
		append(outbox, chunk);
	} else {
		if (!chunk ||
		    size > chunk->bytes.capacity - chunk->bytes.size) {
			chunk = new_chunk(outbox);
			tnr_buffer_reserve(&chunk->bytes, 4 * TNR_COPIED_SIZE);
			append(outbox, chunk);
		}
		tnr_buffer_put(&chunk->bytes, bytes->data, size);
		bytes->size = 0;
	}
	outbox->end += size;
}

struct tnr_reader tnr_outbox_take(struct tnr_outbox *outbox, size_t limit)
{
	const uint64_t taken = outbox->taken;
	uint64_t end = outbox->end;
	struct tnr_chunk *chunk = outbox->current, *next;

	if (taken == end)
		return (struct tnr_reader){ 0 };
	while ((next = chunk->next) && next->start <= taken)
		chunk = next;
	end = taken + tnr_min((next ? next->start : end) - taken, limit);
	outbox->current = chunk;
	outbox->taken = end;
	return (struct tnr_reader){ chunk->bytes.data + (taken - chunk->start),
				    end - taken };
}

static void free_chunks(struct tnr_chunk *chunk)
{
	for (struct tnr_chunk *next; chunk; chunk = next) {
		next = chunk->next;
		tnr_buffer_free(&chunk->bytes);
		free(chunk);
	}
}

static void retire(struct tnr_outbox *outbox, struct tnr_chunk *chunk)
{
	const size_t capacity = outbox->spare_capacity + chunk->bytes.capacity;

	if (capacity > TNR_SPARE_CAPACITY) {
		chunk->next = NULL;
		free_chunks(chunk);
		return;
	}
	chunk->next = outbox->spares;
	outbox->spares = chunk;
	outbox->spare_capacity = capacity;
}

void tnr_outbox_release(struct tnr_outbox *outbox, uint64_t position)
{
	struct tnr_chunk *chunk;

	outbox->released = tnr_max(outbox->released, position);
	while ((chunk = outbox->oldest) != outbox->current &&
	       chunk->next->start <= outbox->released) {
		outbox->oldest = chunk->next;
		retire(outbox, chunk);
	}
}

void tnr_outbox_seek(struct tnr_outbox *outbox, uint64_t position)
{
	outbox->current = outbox->oldest;
	outbox->taken = position;
}

void tnr_outbox_shrink(struct tnr_outbox *outbox)
{
	free_chunks(outbox->spares);
	outbox->spares = NULL;
	outbox->spare_capacity = 0;
}

void tnr_outbox_free(struct tnr_outbox *outbox)
{
	tnr_outbox_shrink(outbox);
	free_chunks(outbox->oldest);
	*outbox = (struct tnr_outbox){ 0 };
}
