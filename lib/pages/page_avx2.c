// SPDX-License-Identifier: MIT
/* Built with -mavx2. */
#include "lib/pages/page.h"

#include <immintrin.h>

typedef __m256i vector;

/* A streaming load is an ordinary one, but far faster on video memory. */
static inline vector load(const uint8_t *from)
{
	vector value;

	asm volatile("vmovntdqa %1, %0"
		     : "=x"(value)
		     : "m"(*(const vector *)from));
	return value;
}

static inline void store(uint8_t *to, vector value)
{
	*(vector *)to = value;
}

static inline uint64_t differing(vector a, vector b)
{
	return ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b));
}

static inline bool any(vector value)
{
	return !_mm256_testz_si256(value, value);
}

static inline vector pick(vector old, vector new, uint64_t bits)
{
	const int64_t bytes = 0x0101010101010101;
	const vector own_bit = _mm256_set1_epi64x((int64_t)0x8040201008040201);
	/* Each byte gets the 8 bits among which its own is. */
	vector spread = _mm256_shuffle_epi8(
		_mm256_set1_epi32((int32_t)bits),
		_mm256_setr_epi64x(0, bytes, 2 * bytes, 3 * bytes));

	return _mm256_blendv_epi8(old, new,
				  _mm256_cmpeq_epi8(spread & own_bit, own_bit));
}

#include "lib/pages/page_template.h"

const struct tnr_page_ops tnr_page_avx2 = {
	.name = "avx2",
	.equal = page_equal,
	.copy = page_copy,
	.diff = page_diff,
	.merge = tnr_merge_atomic,
	.blend = page_blend,
	.hash = page_hash,
};
