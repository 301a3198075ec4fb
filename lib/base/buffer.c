// SPDX-License-Identifier: MIT
#include "lib/base/buffer.h"

#include <stdlib.h>

#define KEPT_CAPACITY (16UL << 20)

void *tnr_buffer_reserve(struct tnr_buffer *buffer, size_t size)
{
	if (!buffer->data || size > buffer->capacity - buffer->size) {
		buffer->capacity = tnr_max(buffer->size + size,
					   tnr_max(2 * buffer->capacity, 256));
		buffer->data = tnr_realloc(buffer->data, buffer->capacity);
	}
	return buffer->data + buffer->size;
}

void tnr_buffer_put(struct tnr_buffer *buffer, const void *data, size_t size)
{
	if (!size)
		return;
	memcpy(tnr_buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

void tnr_buffer_put32(struct tnr_buffer *buffer, uint32_t value)
{
	tnr_buffer_put(buffer, &value, sizeof(value));
}

void tnr_buffer_put_blob(struct tnr_buffer *buffer, const void *data,
			 size_t size)
{
	tnr_buffer_put32(buffer, size);
	tnr_buffer_put(buffer, data, size);
}

void tnr_buffer_reset(struct tnr_buffer *buffer)
{
	if (buffer->capacity > KEPT_CAPACITY)
		tnr_buffer_free(buffer);
	buffer->size = 0;
}

void tnr_buffer_refill(struct tnr_buffer *spent, struct tnr_buffer *source)
{
	struct tnr_buffer spare = *spent;

	tnr_buffer_reset(&spare);
	*spent = *source;
	*source = spare;
}

void tnr_buffer_free(struct tnr_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct tnr_buffer){ 0 };
}

bool tnr_reader_get32(struct tnr_reader *reader, uint32_t *value)
{
	const void *bytes = tnr_reader_take(reader, sizeof(*value));

	if (bytes)
		*value = tnr_get32(bytes, 0);
	return bytes;
}

const void *tnr_reader_blob(struct tnr_reader *reader, uint32_t *size)
{
	if (!tnr_reader_get32(reader, size))
		return NULL;
	return tnr_reader_take(reader, *size);
}
