/* SPDX-License-Identifier: MIT */
/*
 * The commands of one launch are much like those of the last. So both ends keep
 * the last ones, and only the words that differ travel; see TNR_FRAME_REWRITE.
 */
#ifndef TNR_DELTA_H
#define TNR_DELTA_H

#include "lib/base/buffer.h"
#include "uapi/tnr_wire.h"

/* Starts as zeros. */
struct tnr_delta {
	uint32_t words[TNR_MAX_REWRITE_SIZE / sizeof(uint32_t)];
};

/* Each leaves the @count new words in @last, which must have room for them. */
void tnr_delta_encode(struct tnr_delta *last, struct tnr_buffer *out,
		      const uint32_t *words, size_t count);
bool tnr_delta_decode(struct tnr_delta *last, struct tnr_reader *in,
		      size_t count);

#endif
