// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Gives the child of a fork() its own copy of borrowed memory, at once, as the
 * kernel does with pinned pages. The child has nothing of ours afterwards.
 *
 * This runs under mmap_lock of both processes, so the parent cannot fault, and
 * once its entries are gone it cannot write either.
 */
#include <linux/highmem.h>
#include <linux/sched/signal.h>

#include "access.h"
#include "anonymous.h"
#include "fork.h"
#include "pin.h"

/* Has the page fetched if it is stale, with memory->lock dropped meanwhile. */
static int await_page(struct tnr_memory *memory, unsigned long index)
{
	int error = 0;

	while (!error && !memory->remapper &&
	       !tnr_access_allows(memory, index, false)) {
		if (!tnr_access_ask(memory, index, false))
			return -EIO;
		mutex_unlock(&memory->lock);
		error = wait_event_killable(
			memory->faulters,
			tnr_access_is_answered(memory, index, false));
		mutex_lock(&memory->lock);
	}
	__clear_bit(index, memory->bits.owed);
	return error;
}

static int copy_to_child(struct tnr_memory *memory, struct vm_area_struct *vma,
			 unsigned long index)
{
	/* Another thread may still be borrowing it. */
	struct page *source = memory->pin->pages[index] ?:
				      xa_load(&memory->pages, index);
	struct page *copy;
	int error;

	lockdep_assert_held(&memory->lock);

	if (!source)
		return 0;
	copy = alloc_page(GFP_HIGHUSER | __GFP_ACCOUNT);
	if (!copy)
		return -ENOMEM;
	tnr_page_make_mappable(copy);
	copy_highpage(copy, source);
	error = vm_insert_page(vma, memory->loan->start + (index << PAGE_SHIFT),
			       copy);
	tnr_page_put_mappable(copy);
	return error;
}

static int copy_all(struct tnr_memory *memory, struct vm_area_struct *vma)
{
	const unsigned long end = vma->vm_pgoff + vma_pages(vma);
	unsigned long index;
	int error = 0;

	for (index = vma->vm_pgoff; index < end && !error; index++) {
		if (tnr_loan_is_discarded(memory->loan, index))
			continue;
		mutex_lock(&memory->lock);
		error = await_page(memory, index) ?:
				copy_to_child(memory, vma, index);
		mutex_unlock(&memory->lock);
		cond_resched();
	}
	return error;
}

void tnr_fork_copy(struct tnr_memory *memory, struct vm_area_struct *vma)
{
	/* The child's entries too, if fork() has copied them already. */
	mutex_lock(&memory->lock);
	tnr_access_zap(memory, vma->vm_pgoff, vma_pages(vma));
	mutex_unlock(&memory->lock);

	/* The parent's mapping keeps the memory. */
	tnr_anonymous_detach(vma);
	/* An open() cannot fail. A page that is missing must not read as zeros. */
	if (!(vma->vm_flags & VM_WIPEONFORK) && copy_all(memory, vma)) {
		vm_flags_clear(vma, VM_ACCESS_FLAGS | VM_MAYREAD | VM_MAYWRITE);
		if (!fatal_signal_pending(current))
			pr_warn_ratelimited(
				"a child of process %d lacks its registered memory: the GPU is lost, or memory is short\n",
				task_tgid_nr(current));
	}
	tnr_anonymous_convert(memory->loan, vma);
}
