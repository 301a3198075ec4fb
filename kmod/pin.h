/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_PIN_H
#define TNR_PIN_H

#include <linux/mm_types.h>

enum tnr_pin_flags {
	/* Pins for reading if the pages do not allow writing. */
	TNR_PIN_READ_ONLY = BIT(0),
	/* Others may pin the same pages. */
	TNR_PIN_SHAREABLE = BIT(1),
	/* The pages will be dropped, as a loan replaces them. */
	TNR_PIN_LENT = BIT(2),
	/* With that: the first and the last page stay. */
	TNR_PIN_EDGES = BIT(3),
};

struct tnr_pin {
	unsigned long count;
	bool writable;
	/* As TNR_PIN_LENT and TNR_PIN_EDGES. */
	bool lent, edges;
	/* So many of the first pages are entered as pinned. */
	atomic_long_t owned;
	/* NULL once dropped. */
	struct page *pages[];
};

/* Pins pages of the current process. Fails with -EBUSY if one has an owner. */
struct tnr_pin *tnr_pin_create(unsigned long address, unsigned long count,
			       unsigned int flags);

/* Returns the page if it stays in place, else NULL. Takes a NULL @pin. */
static inline struct page *tnr_pin_page(const struct tnr_pin *pin,
					unsigned long index)
{
	const bool stays =
		pin && (!pin->lent ||
			(pin->edges && (!index || index == pin->count - 1)));

	return stays ? pin->pages[index] : NULL;
}

static inline bool tnr_pin_is_whole(const struct tnr_pin *pin)
{
	return pin && !pin->lent;
}

/* How many of the @count frames from @first have an owner. */
unsigned long tnr_pins_among(unsigned long first, unsigned long count);

/* Lets go of one anonymous page, under the lock of the pin's memory. */
void tnr_pin_drop(struct tnr_pin *pin, unsigned long index);

/* Lets others pin the same pages. Both take NULL. */
void tnr_pin_disown(struct tnr_pin *pin);
void tnr_pin_free(struct tnr_pin *pin);

#endif
