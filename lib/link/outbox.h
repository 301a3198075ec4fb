/* SPDX-License-Identifier: MIT */
/*
 * The bytes that a link sends, numbered from 0, and kept until they are released.
 * One thread adds and releases them while another may take them.
 */
#ifndef TNR_OUTBOX_H
#define TNR_OUTBOX_H

#include "lib/base/buffer.h"

#include <stdatomic.h>

struct tnr_chunk;

/* Starts zeroed. */
struct tnr_outbox {
	/* The adding thread's. No byte before @released can be taken again. */
	struct tnr_chunk *oldest, *newest, *spares;
	size_t spare_capacity;
	uint64_t released;
	/* Stored last, so that it vouches for the chunks and their bytes. */
	_Atomic uint64_t end;

	/* The taking thread's. Chunks from @current on are never freed. */
	struct tnr_chunk *_Atomic current;
	_Atomic uint64_t taken;
};

/* Empties @bytes, and may give it other memory. */
void tnr_outbox_add(struct tnr_outbox *outbox, struct tnr_buffer *bytes);
/* Up to @limit of the next bytes, or none. They stay until the next take. */
struct tnr_reader tnr_outbox_take(struct tnr_outbox *outbox, size_t limit);
/* Frees the bytes before @position, which must have been taken. */
void tnr_outbox_release(struct tnr_outbox *outbox, uint64_t position);
/* While nobody takes: goes to a position between @released and @end. */
void tnr_outbox_seek(struct tnr_outbox *outbox, uint64_t position);
/* Gives back the memory that a burst has left. */
void tnr_outbox_shrink(struct tnr_outbox *outbox);
void tnr_outbox_free(struct tnr_outbox *outbox);

#endif
