// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The end of a loan, in two steps. The forwarder's gives all access for good,
 * and from then on the range behaves as private memory. The second makes it
 * that, and takes mmap_lock, so it is left to the application's own thread. If
 * it cannot be done, nothing is amiss but that the pages stay ours.
 */
#include <linux/sched/mm.h>
#include <linux/userfaultfd_k.h>

#include "access.h"
#include "anonymous.h"
#include "give_back.h"
#include "mapping.h"
#include "pin.h"

/* So many pages are copied for one hold of mmap_lock. */
#define BATCH 512

int tnr_give_back(struct tnr_memory *memory)
{
	struct tnr_session *session = memory->session;
	int error = 0;

	if (!memory->loan)
		return -EINVAL;

	/* A failure of the session sets the final access under this lock too. */
	mutex_lock(&session->lock);
	mutex_lock(&memory->lock);
	if (memory->views)
		error = -EBUSY;
	else if (!memory->access_is_final)
		WRITE_ONCE(memory->given_back, true);
	mutex_unlock(&memory->lock);

	if (!error && tnr_access_set_final(memory, TNR_NL_ACCESS_WRITE)) {
		tnr_memory_get(memory);
		list_add_tail(&memory->loan->link, &session->given_back);
	}
	mutex_unlock(&session->lock);

	if (!error)
		tnr_memory_destroy(memory);
	return error;
}

/* The application may have unmapped any part, and mapped other things there. */
static struct vm_area_struct *
next_mapping(struct tnr_memory *memory, struct mm_struct *mm, unsigned long at)
{
	struct vm_area_struct *vma;

	for (; (vma = find_vma_intersection(mm, at, memory->loan->end));
	     at = vma->vm_end) {
		if (tnr_mapping_memory(vma) == memory)
			return vma;
		if (vma->vm_end >= memory->loan->end)
			break;
	}
	return NULL;
}

#define for_each_mapping(vma, memory, mm)                                \
	for (vma = next_mapping(memory, mm, (memory)->loan->start); vma; \
	     vma = next_mapping(memory, mm, vma->vm_end))

static int map_read_only(struct tnr_memory *memory, struct vm_area_struct *vma)
{
	unsigned long index;
	struct page *page;
	int error;

	xa_for_each_range(&memory->pages, index, page, vma->vm_pgoff,
			  vma->vm_pgoff + vma_pages(vma) - 1) {
		if (tnr_loan_is_discarded(memory->loan, index))
			continue;
		error = vm_insert_page(
			vma, memory->loan->start + (index << PAGE_SHIFT), page);
		if (error)
			return error;
		__set_bit(index, memory->bits.mapped);
		__set_bit(index, memory->bits.shown);
		cond_resched();
	}
	return 0;
}

/* Returns whether the pages in bits.mapped now belong to anonymous mappings. */
static bool hand_over(struct tnr_memory *memory, struct mm_struct *mm)
{
	const struct tnr_loan *loan = memory->loan;
	struct vm_area_struct *vma;

	lockdep_assert_held(&memory->lock);

	/* A write would part the application from a page that I/O still uses. */
	if (!memory->users || tnr_access_zap_all(memory))
		return false;
	for_each_mapping(vma, memory, mm)
	{
		if (map_read_only(memory, vma))
			return false;
	}

	for_each_mapping(vma, memory, mm)
	{
		tnr_anonymous_detach(vma);
		tnr_anonymous_convert(loan, vma);
		tnr_anonymous_settle(vma, loan->lock_flags);
		memory->users--;
	}
	bitmap_zero(memory->bits.shown, memory->count);
	tnr_memory_drop_pages(memory);
	return true;
}

/* A write fault has the kernel copy our page to one of its own, and free ours. */
static void replace_pages(struct tnr_memory *memory, struct mm_struct *mm,
			  unsigned long index, unsigned long end)
{
	struct vm_area_struct *vma;
	unsigned long address;

	for_each_set_bit_from(index, memory->bits.mapped, end) {
		address = memory->loan->start + (index << PAGE_SHIFT);
		vma = vma_lookup(mm, address);
		if (vma && vma_is_anonymous(vma) && !userfaultfd_armed(vma))
			fixup_user_fault(mm, address, FAULT_FLAG_WRITE, NULL);
	}
}

void tnr_give_back_try(struct tnr_memory *memory, struct mm_struct *mm)
{
	unsigned long first;
	bool done;

	if (mmap_write_lock_killable(mm))
		return;
	mutex_lock(&memory->lock);
	done = hand_over(memory, mm);
	mutex_unlock(&memory->lock);
	mmap_write_unlock(mm);

	for (first = 0; done && first < memory->count; first += BATCH) {
		if (mmap_read_lock_killable(mm))
			return;
		replace_pages(memory, mm, first,
			      min(first + BATCH, memory->count));
		mmap_read_unlock(mm);
		cond_resched();
	}
}

static struct tnr_memory *take_next(struct tnr_session *session)
{
	struct tnr_loan *loan;

	mutex_lock(&session->lock);
	loan = list_first_entry_or_null(&session->given_back, struct tnr_loan,
					link);
	if (loan)
		list_del(&loan->link);
	mutex_unlock(&session->lock);
	return loan ? loan->memory : NULL;
}

void tnr_give_back_finish(struct tnr_session *session)
{
	struct tnr_memory *memory;

	while ((memory = take_next(session))) {
		if (memory->pin->edges) {
			mutex_lock(&memory->lock);
			tnr_pin_drop(memory->pin, 0);
			tnr_pin_drop(memory->pin, memory->count - 1);
			mutex_unlock(&memory->lock);
		}
		if (mmget_not_zero(session->mm)) {
			tnr_give_back_try(memory, session->mm);
			mmput(session->mm);
		}
		tnr_memory_put(memory);
	}
}
