// SPDX-License-Identifier: MIT
/* The page operations that every x86-64 CPU can run, and the choice. */
#include "lib/pages/page.h"

#include <emmintrin.h>

typedef __m128i vector;

static inline vector load(const uint8_t *from)
{
	return *(const volatile vector *)from;
}

static inline void store(uint8_t *to, vector value)
{
	*(volatile vector *)to = value;
}

static inline uint64_t differing(vector a, vector b)
{
	return (uint16_t)~_mm_movemask_epi8(_mm_cmpeq_epi8(a, b));
}

static inline bool any(vector value)
{
	return differing(value, _mm_setzero_si128());
}

/* Turns each of 8 bits into a byte of ones or zeros. */
static uint64_t spread(uint8_t bits)
{
	uint64_t one_each = (bits * 0x0101010101010101ULL) &
			    0x8040201008040201ULL;

	return ((one_each + 0x7f7f7f7f7f7f7f7fULL) >> 7 &
		0x0101010101010101ULL) *
	       0xff;
}

static inline vector spread_vector(uint16_t bits)
{
	return _mm_set_epi64x((int64_t)spread(bits >> 8),
			      (int64_t)spread(bits));
}

static inline vector pick(vector old, vector new, uint64_t bits)
{
	return old ^ ((old ^ new) & spread_vector(bits));
}

#include "lib/pages/page_template.h"

bool tnr_line_equal(const uint8_t *live, const uint8_t *twin)
{
	return span_equal(live, twin, TNR_LINE_SIZE);
}

/* TSan would put a lock of its own in place of the atomic instruction. */
__attribute__((target("cx16"), no_sanitize("thread"))) static void
merge_unit(uint8_t *live, const uint8_t *data, uint16_t mask)
{
	unsigned __int128 *unit = (void *)live, ours, wanted, old, seen;

	ours = (unsigned __int128)spread(mask >> 8) << 64 | spread(mask);
	memcpy(&wanted, data, sizeof(wanted));
	seen = *(volatile unsigned __int128 *)unit;
	do {
		old = seen;
		seen = __sync_val_compare_and_swap(
			unit, old, (old & ~ours) | (wanted & ours));
	} while (seen != old);
}

void tnr_merge_atomic(uint8_t *live, const uint8_t *line, uint64_t mask)
{
	for (size_t at = 0; mask; at += WIDTH, mask >>= WIDTH) {
		if ((uint16_t)mask == UINT16_MAX)
			store(live + at, _mm_loadu_si128((void *)(line + at)));
		else if ((uint16_t)mask)
			merge_unit(live + at, line + at, mask);
	}
}

void tnr_merge_device(uint8_t *live, const uint8_t *line, uint64_t mask)
{
	/* One masked store for each 16 bytes, which is one PCIe write. */
	for (size_t at = 0; mask; at += WIDTH, mask >>= WIDTH)
		if ((uint16_t)mask)
			_mm_maskmoveu_si128(
				_mm_loadu_si128((void *)(line + at)),
				spread_vector(mask), (char *)live + at);
	_mm_sfence();
}

const struct tnr_page_ops tnr_page_sse2 = {
	.name = "sse2",
	.equal = page_equal,
	.copy = page_copy,
	.diff = page_diff,
	.merge = tnr_merge_atomic,
	.blend = page_blend,
	.hash = page_hash,
};

const struct tnr_page_ops *tnr_page = &tnr_page_sse2;

__attribute__((constructor)) static void choose(void)
{
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx512bw"))
		tnr_page = &tnr_page_avx512;
	else if (__builtin_cpu_supports("avx2"))
		tnr_page = &tnr_page_avx2;
}
