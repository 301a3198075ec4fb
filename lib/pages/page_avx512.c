// SPDX-License-Identifier: MIT
/* Built with -mavx512bw. */
#include "lib/pages/page.h"

#include <immintrin.h>

typedef __m512i vector;

/* A streaming load is an ordinary one, but far faster on video memory. */
static inline vector load(const uint8_t *from)
{
	vector value;

	asm volatile("vmovntdqa %1, %0"
		     : "=v"(value)
		     : "m"(*(const vector *)from));
	return value;
}

static inline void store(uint8_t *to, vector value)
{
	_mm512_store_si512(to, value);
}

static inline uint64_t differing(vector a, vector b)
{
	return _mm512_cmpneq_epi8_mask(a, b);
}

static inline bool any(vector value)
{
	return _mm512_test_epi64_mask(value, value);
}

static inline vector pick(vector old, vector new, uint64_t bits)
{
	return _mm512_mask_blend_epi8(bits, old, new);
}

#include "lib/pages/page_template.h"

static void merge(uint8_t *live, const uint8_t *line, uint64_t mask)
{
	_mm512_mask_storeu_epi8(live, mask, _mm512_loadu_si512(line));
}

const struct tnr_page_ops tnr_page_avx512 = {
	.name = "avx512",
	.equal = page_equal,
	.copy = page_copy,
	.diff = page_diff,
	.merge = merge,
	.blend = page_blend,
	.hash = page_hash,
};
