// SPDX-License-Identifier: MIT
#include "lib/pages/delta.h"
#include "lib/pages/page.h"

#define GROUP_WORDS 32

/* Returns the end of what it has written. */
static uint32_t *encode_group(uint32_t *last, uint32_t *out,
			      const uint32_t *words, size_t count)
{
	uint32_t *mask_place = out++, mask = 0;

	if (memcmp(last, words, count * sizeof(*words)) != 0) {
		for (size_t i = 0; i < count; i++) {
			/* Loaded once, so that both ends agree whatever it is. */
			uint32_t word = *(const volatile uint32_t *)&words[i];
			uint32_t differs = word != last[i];

			*out = last[i] = word;
			out += differs;
			mask |= differs << i;
		}
	}
	*mask_place = mask;
	return out;
}

void tnr_delta_encode(struct tnr_delta *last, struct tnr_buffer *out,
		      const uint32_t *words, size_t count)
{
	size_t most = count + DIV_ROUND_UP(count, GROUP_WORDS);
	uint32_t *start = tnr_buffer_reserve(out, most * sizeof(*words));
	uint32_t *end = start;

	/* Another core has just written them, and these misses can overlap. */
	for (size_t at = 0; at < count; at += TNR_LINE_SIZE / sizeof(*words))
		__builtin_prefetch(words + at);
	for (size_t at = 0; at < count; at += GROUP_WORDS)
		end = encode_group(last->words + at, end, words + at,
				   tnr_min(count - at, GROUP_WORDS));
	out->size += (end - start) * sizeof(*end);
}

bool tnr_delta_decode(struct tnr_delta *last, struct tnr_reader *in,
		      size_t count)
{
	for (size_t at = 0; at < count; at += GROUP_WORDS) {
		uint32_t mask;

		if (!tnr_reader_get32(in, &mask))
			return false;
		tnr_for_each_bit(i, mask)
			if (at + i >= count ||
			    !tnr_reader_get32(in, &last->words[at + i]))
				return false;
	}
	return true;
}
