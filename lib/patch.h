/* SPDX-License-Identifier: MIT */
/* The changes to a page on the wire, and landing them where others look on. */
#ifndef TNR_PATCH_H
#define TNR_PATCH_H

#include "lib/buffer.h"
#include "lib/page.h"

struct tnr_patch {
	/* A mask may be 0, once the bytes that lost a race are taken out. */
	struct tnr_changes changes;
	/* 64 bytes for each line, packed. */
	const uint8_t *data;
};

/* The part of a patch that says which bytes changed. */
void tnr_changes_encode(struct tnr_buffer *out,
			const struct tnr_changes *changes);
bool tnr_changes_decode(struct tnr_reader *in, struct tnr_changes *changes);

void tnr_patch_encode(struct tnr_buffer *out, const struct tnr_changes *changes,
		      const uint8_t *page);
bool tnr_patch_decode(struct tnr_reader *in, struct tnr_patch *patch);

/* For a page that no reader can see change, or a twin. */
void tnr_patch_apply(const struct tnr_patch *patch, uint8_t *page);

/*
 * A batch cannot be hidden from the GPU while it lands, nor from an application
 * whose own pages are pinned; and two changes that one scan finds do not say
 * which came first. What the reader waits for is a flag, which stands alone or
 * at an edge of its data. So the inner lines of each run of changes land at
 * once, and the rest in one short burst at the end, single words last.
 */
struct tnr_landing {
	struct tnr_buffer edges, words;
	/* The page after the last one, if a run of changes reached its end. */
	const uint8_t *run_end;
};

void tnr_landing_add(struct tnr_landing *landing, const struct tnr_patch *patch,
		     uint8_t *page, bool device);
void tnr_landing_finish(struct tnr_landing *landing);
void tnr_landing_free(struct tnr_landing *landing);

#endif
