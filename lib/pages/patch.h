/* SPDX-License-Identifier: MIT */
/* The changes to a page on the wire, and landing them where others look on. */
#ifndef TNR_PATCH_H
#define TNR_PATCH_H

#include "lib/base/buffer.h"
#include "lib/pages/helpers.h"
#include "lib/pages/page.h"

struct tnr_patch {
	/* A mask may be 0, once the bytes that lost a race are taken out. */
	struct tnr_changes changes;
	/* 64 bytes for each line, packed. */
	const uint8_t *data;
	/* Where to apply it. Either may be NULL. */
	uint8_t *live, *twin;
	/* The lines that a landing keeps for its end. */
	uint64_t held;
};

/* The part of a patch that says which bytes changed. */
void tnr_changes_encode(struct tnr_buffer *out,
			const struct tnr_changes *changes);
bool tnr_changes_decode(struct tnr_reader *in, struct tnr_changes *changes);

size_t tnr_patch_size(const struct tnr_changes *changes);
/* Writes that many bytes. */
void tnr_patch_encode(uint8_t *out, const struct tnr_changes *changes,
		      const uint8_t *page);
/* Leaves it with nowhere to be applied. */
bool tnr_patch_decode(struct tnr_reader *in, struct tnr_patch *patch);

/* For pages that no reader can see change. */
void tnr_patches_apply(struct tnr_helpers *helpers, struct tnr_patch *patches,
		       size_t count);

/*
 * A batch cannot be hidden from the GPU while it lands, nor from an application
 * whose own pages are pinned; and two changes that one scan finds do not say
 * which came first. What the reader waits for is a flag, which stands alone or
 * at an edge of its data. So the inner lines of each run of changes land at
 * once. The rest land in one short burst at the end: first the edges of runs,
 * then single words, and of those last each region's lowest and highest.
 */
struct tnr_landing {
	struct tnr_buffer edges, words;
};

/* @patches are for adjacent pages. Their twins take all of them at once. */
void tnr_landing_add(struct tnr_landing *landing, struct tnr_helpers *helpers,
		     struct tnr_patch *patches, size_t count, uint32_t region,
		     bool device);
void tnr_landing_finish(struct tnr_landing *landing);
void tnr_landing_free(struct tnr_landing *landing);

#endif
