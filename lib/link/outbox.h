/* SPDX-License-Identifier: MIT */
/* The bytes that a link sends, numbered from 0, and kept until they are released. */
#ifndef TNR_OUTBOX_H
#define TNR_OUTBOX_H

#include "lib/base/buffer.h"

struct tnr_chunk;

/* Starts zeroed. */
struct tnr_outbox {
	struct tnr_chunk *oldest, *newest, *spares;
	size_t spare_capacity;
	/* No byte before @released can be taken again. */
	uint64_t released, taken, end;
	/* Chunks from this one on are never freed. */
	struct tnr_chunk *current;
};

/* Empties @bytes, and may give it other memory. */
void tnr_outbox_add(struct tnr_outbox *outbox, struct tnr_buffer *bytes);
/* Up to @limit of the next bytes, or none. They stay until the next take, at least. */
struct tnr_reader tnr_outbox_take(struct tnr_outbox *outbox, size_t limit);
/* Frees the bytes before @position, which must have been taken. */
void tnr_outbox_release(struct tnr_outbox *outbox, uint64_t position);
/* Goes to a position between @released and @end. */
void tnr_outbox_seek(struct tnr_outbox *outbox, uint64_t position);
/* Gives back the memory that a burst has left. */
void tnr_outbox_shrink(struct tnr_outbox *outbox);
void tnr_outbox_free(struct tnr_outbox *outbox);

#endif
