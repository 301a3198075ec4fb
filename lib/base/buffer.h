/* SPDX-License-Identifier: MIT */
/* Bytes on their way out, and the one bounded reader for bytes that came in. */
#ifndef TNR_BUFFER_H
#define TNR_BUFFER_H

#include "lib/base/util.h"

/* Starts zeroed. */
struct tnr_buffer {
	uint8_t *data;
	size_t size, capacity;
};

/* Makes room for @size more bytes without adding them, and returns it. */
void *tnr_buffer_reserve(struct tnr_buffer *buffer, size_t size);
void tnr_buffer_put(struct tnr_buffer *buffer, const void *data, size_t size);
void tnr_buffer_put32(struct tnr_buffer *buffer, uint32_t value);
void tnr_buffer_put_blob(struct tnr_buffer *buffer, const void *data,
			 size_t size);
/* Empties it, and gives back the memory that one large burst left behind. */
void tnr_buffer_reset(struct tnr_buffer *buffer);
/* Moves all of @source to @spent, whose memory @source then uses again. */
void tnr_buffer_refill(struct tnr_buffer *spent, struct tnr_buffer *source);
void tnr_buffer_free(struct tnr_buffer *buffer);

struct tnr_reader {
	const uint8_t *next;
	size_t left;
};

/* Returns the next @size bytes, or NULL if there are fewer. */
static inline const void *tnr_reader_take(struct tnr_reader *reader,
					  size_t size)
{
	const uint8_t *start = reader->next;

	if (size > reader->left)
		return NULL;
	reader->next += size;
	reader->left -= size;
	return start;
}

/* For a struct at the start of a frame, which is aligned to 8 bytes. */
#define tnr_reader_get(reader, type) \
	((const type *)tnr_reader_take(reader, sizeof(type)))

bool tnr_reader_get32(struct tnr_reader *reader, uint32_t *value);
const void *tnr_reader_blob(struct tnr_reader *reader, uint32_t *size);

#endif
