/* SPDX-License-Identifier: MIT */
/*
 * The page operations, written once for every vector width. The includer sets
 * the target and defines: vector, load(), store(), differing() which gives a
 * bit for each unequal byte, any() which tells if a vector is not zero, and
 * pick() which takes from its second vector each byte whose bit is set.
 */
#define XXH_INLINE_ALL
#include <xxhash.h>

#define WIDTH sizeof(vector)

/* A changed page usually shows it in its first stride, or in one alone. */
#define STRIDE 512UL

static inline bool span_equal(const uint8_t *live, const uint8_t *twin,
			      size_t size)
{
	vector sum = { 0 };

#pragma GCC unroll 8
	for (size_t at = 0; at < size; at += WIDTH)
		sum |= load(live + at) ^ load(twin + at);
	return !any(sum);
}

static bool page_equal(const uint8_t *live, const uint8_t *twin)
{
	for (size_t at = 0; at < TNR_PAGE_SIZE; at += STRIDE)
		if (!span_equal(live + at, twin + at, STRIDE))
			return false;
	return true;
}

static void page_copy(uint8_t *twin, const uint8_t *live)
{
#pragma GCC unroll 8
	for (size_t at = 0; at < TNR_PAGE_SIZE; at += WIDTH)
		store(twin + at, load(live + at));
}

static uint64_t diff_line(const uint8_t *live, uint8_t *twin)
{
	uint64_t mask = 0;

	for (size_t at = 0; at < TNR_LINE_SIZE; at += WIDTH) {
		/* Loaded once, so that mask and twin agree. */
		vector now = load(live + at);
		uint64_t bits = differing(now, load(twin + at));

		if (bits)
			store(twin + at, now);
		mask |= bits << at;
	}
	return mask;
}

static bool page_diff(const uint8_t *live, uint8_t *twin,
		      struct tnr_changes *changes)
{
	uint64_t masks[TNR_PAGE_LINES], lines = 0, partial = 0;

	for (size_t at = 0; at < TNR_PAGE_SIZE; at += STRIDE) {
		if (span_equal(live + at, twin + at, STRIDE))
			continue;
#pragma GCC unroll 8
		for (size_t i = 0; i < STRIDE / TNR_LINE_SIZE; i++) {
			size_t line = at / TNR_LINE_SIZE + i;

			masks[line] = diff_line(live + line * TNR_LINE_SIZE,
						twin + line * TNR_LINE_SIZE);
			lines |= (uint64_t)(masks[line] != 0) << line;
		}
	}

	tnr_for_each_bit(line, lines & changes->lines)
		masks[line] |= tnr_changes_mask(changes, line);
	tnr_for_each_bit(line, lines) {
		changes->masks[line] = masks[line];
		partial |= (uint64_t)(masks[line] != TNR_ALL_BYTES) << line;
	}
	changes->lines |= lines;
	changes->partial = (changes->partial & ~lines) | partial;
	return lines;
}

static void page_blend(uint8_t *twin, const uint8_t *lines,
		       const struct tnr_changes *changes)
{
	tnr_for_each_bit(line, changes->lines) {
		uint64_t mask = tnr_changes_mask(changes, line);
		uint8_t *target = twin + line * TNR_LINE_SIZE;

		for (size_t at = 0; at < TNR_LINE_SIZE; at += WIDTH) {
			vector theirs;

			memcpy(&theirs, lines + at, WIDTH);
			store(target + at,
			      pick(load(target + at), theirs, mask >> at));
		}
		lines += TNR_LINE_SIZE;
	}
}

static struct tnr_hash page_hash(const uint8_t *page)
{
	XXH128_hash_t hash = XXH3_128bits(page, TNR_PAGE_SIZE);

	return (struct tnr_hash){ hash.low64, hash.high64 };
}
