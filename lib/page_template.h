/* SPDX-License-Identifier: MIT */
/*
 * The page operations, written once for every vector width. The includer sets
 * the target and defines: vector, load(), store(), differing() which gives a
 * bit for each unequal byte, and any() which tells if a vector is not zero.
 */
#define XXH_INLINE_ALL
#include <xxhash.h>

#define WIDTH sizeof(vector)

static bool page_equal(const uint8_t *live, const uint8_t *twin)
{
	/* A changed page usually shows it in the first of these strides. */
	for (size_t stride = 0; stride < TNR_PAGE_SIZE; stride += 512) {
		vector sum = { 0 };

#pragma GCC unroll 8
		for (size_t at = stride; at < stride + 512; at += WIDTH)
			sum |= load(live + at) ^ load(twin + at);
		if (any(sum))
			return false;
	}
	return true;
}

static void page_copy(uint8_t *twin, const uint8_t *live)
{
#pragma GCC unroll 8
	for (size_t at = 0; at < TNR_PAGE_SIZE; at += WIDTH)
		store(twin + at, load(live + at));
}

static bool page_diff(const uint8_t *live, uint8_t *twin,
		      struct tnr_changes *changes)
{
	bool changed = false;

	for (unsigned int line = 0; line < TNR_PAGE_LINES; line++) {
		uint64_t mask = 0;

		for (size_t part = 0; part < TNR_LINE_SIZE; part += WIDTH) {
			size_t at = line * TNR_LINE_SIZE + part;
			/* Loaded once, so that mask and twin agree. */
			vector now = load(live + at);
			uint64_t bits = differing(now, load(twin + at));

			if (bits)
				store(twin + at, now);
			mask |= bits << part;
		}
		if (mask) {
			tnr_changes_set(changes, line,
					mask | tnr_changes_mask(changes, line));
			changed = true;
		}
	}
	return changed;
}

static struct tnr_hash page_hash(const uint8_t *page)
{
	XXH128_hash_t hash = XXH3_128bits(page, TNR_PAGE_SIZE);

	return (struct tnr_hash){ hash.low64, hash.high64 };
}
