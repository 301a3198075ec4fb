/* SPDX-License-Identifier: MIT */
/*
 * Finding and merging the changed bytes of a page that another processor is
 * using. Reads and writes keep every aligned 8 bytes whole, and a write never
 * touches a byte outside its mask.
 */
#ifndef TNR_PAGE_H
#define TNR_PAGE_H

#include "lib/base/tuning.h"

#define TNR_LINE_SIZE 64UL
#define TNR_PAGE_LINES 64
#define TNR_ALL_BYTES UINT64_MAX

/* Visits the number of each set bit. */
#define tnr_for_each_bit(bit, bits)                                   \
	for (uint64_t bit##_left = (bits), bit;                       \
	     bit##_left && (bit = __builtin_ctzll(bit##_left), true); \
	     bit##_left &= bit##_left - 1)

/* The changed lines; and for those in @partial alone, a mask of their bytes. */
struct tnr_changes {
	uint64_t lines, partial;
	uint64_t masks[TNR_PAGE_LINES];
};

/* Stores the bytes of one line that are in @mask. */
typedef void tnr_merge(uint8_t *live, const uint8_t *line, uint64_t mask);

struct tnr_hash {
	uint64_t low, high;
};

/* One implementation. Pages and the target of a merge are aligned to a line. */
struct tnr_page_ops {
	const char *name;
	bool (*equal)(const uint8_t *live, const uint8_t *twin);
	void (*copy)(uint8_t *twin, const uint8_t *live);
	/* Brings @twin up to date, and adds to @changes. Returns if any. */
	bool (*diff)(const uint8_t *live, uint8_t *twin,
		     struct tnr_changes *changes);
	tnr_merge *merge;
	/* Puts the packed lines of @changes into a page that nobody else uses. */
	void (*blend)(uint8_t *twin, const uint8_t *lines,
		      const struct tnr_changes *changes);
	struct tnr_hash (*hash)(const uint8_t *page);
};

extern const struct tnr_page_ops tnr_page_avx512, tnr_page_avx2, tnr_page_sse2;

/* The fastest that this CPU can run. */
extern const struct tnr_page_ops *tnr_page;

bool tnr_line_equal(const uint8_t *live, const uint8_t *twin);

/* merge() for any CPU. All that lies in one aligned 16 bytes lands at once. */
void tnr_merge_atomic(uint8_t *live, const uint8_t *line, uint64_t mask);
/* merge() for a PCI BAR, which has no atomics and is slow to read. */
void tnr_merge_device(uint8_t *live, const uint8_t *line, uint64_t mask);

static inline uint64_t tnr_changes_mask(const struct tnr_changes *changes,
					unsigned int line)
{
	if (changes->partial >> line & 1)
		return changes->masks[line];
	return -(changes->lines >> line & 1);
}

static inline void tnr_changes_set(struct tnr_changes *changes,
				   unsigned int line, uint64_t mask)
{
	changes->masks[line] = mask;
	changes->lines |= 1ULL << line;
	changes->partial |= 1ULL << line;
}

/* Whether the bytes of @mask, which is not 0, lie in one aligned @size. */
static inline bool tnr_mask_within(uint64_t mask, unsigned int size)
{
	return __builtin_ctzll(mask) / size ==
	       (63 - __builtin_clzll(mask)) / size;
}

/* Whether a merge would make all of @changes visible at once. */
static inline bool tnr_changes_are_one_store(const struct tnr_changes *changes)
{
	uint64_t mask;

	if (__builtin_popcountll(changes->lines) != 1)
		return false;
	mask = tnr_changes_mask(changes, __builtin_ctzll(changes->lines));
	return mask && tnr_mask_within(mask, 16);
}

#endif
