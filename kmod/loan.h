/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_LOAN_H
#define TNR_LOAN_H

#include <linux/mmu_notifier.h>

#include "memory.h"

/* What a borrowed memory has besides. */
struct tnr_loan {
	struct tnr_memory *memory;
	/* It never moves. */
	unsigned long start, end;
	/* So many bytes at each end are pinned in place instead. */
	unsigned long margin;
	/* For the way back: the page offset of @start, and what mlock() had set. */
	pgoff_t offset;
	vm_flags_t lock_flags;
	/* In session->given_back, and guarded like it. */
	struct list_head link;

	struct mmu_interval_notifier notifier;
	/* The swap is done. Since then, a part may have been unmapped. */
	bool watched, disturbed;
	/* Pages that are to read as zeros. Cleared only under memory->lock. */
	unsigned long discarded[];
};

/* For a range of the current process. Sets memory->loan. */
int tnr_loan_create(struct tnr_memory *memory, unsigned long start);

/* Both take NULL. */
void tnr_loan_free(struct tnr_loan *loan);
static inline bool tnr_loan_is_discarded(const struct tnr_loan *loan,
					 unsigned long index)
{
	return loan && test_bit(index, loan->discarded);
}

#endif
