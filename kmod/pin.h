/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_PIN_H
#define TNR_PIN_H

#include <linux/mm_types.h>

struct tnr_pin {
	unsigned long count;
	bool writable;
	/* So many of the first pages are entered as pinned. */
	atomic_long_t owned;
	struct page *pages[];
};

/*
 * Pins pages of the current process, for writing unless @read_only allows less
 * and they do not. Fails with -EBUSY if one is pinned and not @shareable.
 */
struct tnr_pin *tnr_pin_create(unsigned long address, unsigned long count,
			       bool read_only, bool shareable);

/* Lets others pin the same pages. Both take NULL. */
void tnr_pin_disown(struct tnr_pin *pin);
void tnr_pin_free(struct tnr_pin *pin);

#endif
