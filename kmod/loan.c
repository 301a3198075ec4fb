// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A loan's life, and its ear for MADV_DONTNEED.
 *
 * Allocators rely on discarded private pages reading as zeros. But a loan's
 * mappings have to be shared ones, for which the kernel only removes the page
 * table entries, and calls no handler. So a notifier marks the pages, and
 * mapping.c clears each before it maps it again.
 */
#include <linux/slab.h>

#include "loan.h"
#include "pin.h"

static bool is_discard(const struct tnr_loan *loan,
		       const struct mmu_notifier_range *range)
{
	/* madvise() reports each mapping by itself, so never another with ours. */
	if (range->event != MMU_NOTIFY_CLEAR || range->mm != current->mm ||
	    range->start < loan->start + loan->margin ||
	    range->end > loan->end - loan->margin ||
	    READ_ONCE(loan->memory->zapper) == current)
		return false;

	/*
	 * Splitting a huge page reports the whole of its aligned span. That can
	 * lie inside a loan only if something else was mapped into the loan.
	 */
	return !READ_ONCE(loan->disturbed) ||
	       !IS_ALIGNED(range->start, PMD_SIZE) ||
	       range->end - range->start != PMD_SIZE;
}

/* It takes no lock, because reclaim may call it under any. */
static bool loan_invalidate(struct mmu_interval_notifier *notifier,
			    const struct mmu_notifier_range *range,
			    unsigned long sequence)
{
	struct tnr_loan *loan =
		container_of(notifier, struct tnr_loan, notifier);
	unsigned long at;

	if (!READ_ONCE(loan->watched))
		return true;
	if (range->event == MMU_NOTIFY_UNMAP)
		WRITE_ONCE(loan->disturbed, true);
	if (!is_discard(loan, range))
		return true;

	for (at = range->start; at < range->end; at += PAGE_SIZE)
		set_bit((at - loan->start) >> PAGE_SHIFT, loan->discarded);
	/* Pairs with map_page(), which makes its entry, then rereads the bit. */
	smp_mb__after_atomic();
	return true;
}

static const struct mmu_interval_notifier_ops loan_operations = {
	.invalidate = loan_invalidate,
};

int tnr_loan_create(struct tnr_memory *memory, unsigned long start)
{
	struct tnr_loan *loan;
	int error;

	loan = kvzalloc(struct_size(loan, discarded,
				    BITS_TO_LONGS(memory->count)),
			GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!loan)
		return -ENOMEM;
	loan->memory = memory;
	loan->start = start;
	loan->end = start + (memory->count << PAGE_SHIFT);
	loan->margin = memory->pin->edges * PAGE_SIZE;

	error = mmu_interval_notifier_insert(
		&loan->notifier, current->mm, start + loan->margin,
		loan->end - start - 2 * loan->margin, &loan_operations);
	if (error)
		kvfree(loan);
	else
		memory->loan = loan;
	return error;
}

void tnr_loan_free(struct tnr_loan *loan)
{
	if (loan)
		mmu_interval_notifier_remove(&loan->notifier);
	kvfree(loan);
}
