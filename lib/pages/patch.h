/* SPDX-License-Identifier: MIT */
/* The changes to a page on the wire, and putting them in place. */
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

/* Whether a PATCH frame's payload would land all at once. */
bool tnr_patch_is_one_store(struct tnr_reader frame);

/* In no order, so no reader may look on. @device: the pages are a PCI BAR. */
void tnr_patches_apply(struct tnr_helpers *helpers, struct tnr_patch *patches,
		       size_t count, bool device);

#endif
