// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Replaces the pages of a private anonymous range by a memory. That takes in the
 * first and the last, whatever else they hold, since the CPU's stores to a page
 * that stays in place cannot wait for a turn. Those two stay only if they must.
 *
 * The old pages are pinned first, so they have every store up to the swap, and
 * outlive it. After the swap a thread that touches the range waits, since the
 * access is NONE. Then each page is copied and freed.
 *
 * The new mappings carry the old ones' flags and commit charge. So mprotect()
 * and madvise() go on working, and anonymous.c finds the result in place.
 */
#include <linux/highmem.h>
#include <linux/mman.h>

#include "access.h"
#include "borrow.h"
#include "give_back.h"
#include "holders.h"
#include "loan.h"

/* A loan costs up to four mappings. The application keeps half of the usual limit. */
#define MAX_MAPPINGS (DEFAULT_MAX_MAP_COUNT / 2)

/* How long to wait for I/O: before the swap, and for any that raced with it. */
#define IO_PATIENCE_MS 20
#define RACING_IO_PATIENCE_MS 10000

#define LOCK_FLAGS (VM_LOCKED | VM_LOCKONFAULT)
#define ADVICE_FLAGS                                                \
	(VM_SEQ_READ | VM_RAND_READ | VM_DONTCOPY | VM_WIPEONFORK | \
	 VM_DONTDUMP | VM_HUGEPAGE | VM_NOHUGEPAGE)
#define NEEDED_FLAGS (VM_READ | VM_WRITE)
/* Any other, as for a stack, userfaultfd or a protection key, rules it out. */
#define ALLOWED_FLAGS                                                          \
	(NEEDED_FLAGS | LOCK_FLAGS | ADVICE_FLAGS | VM_MAYREAD | VM_MAYWRITE | \
	 VM_MAYEXEC | VM_ACCOUNT | VM_NORESERVE | VM_SOFTDIRTY |               \
	 VM_MERGEABLE | VM_MIXEDMAP)

/* Adjacent mappings that one mapping can replace. */
struct run {
	unsigned long start, end;
	vm_flags_t flags;
	pgoff_t offset;
};

static bool can_borrow(struct vm_area_struct *vma)
{
	return vma && vma_is_anonymous(vma) && !vma->vm_file &&
	       (vma->vm_flags & NEEDED_FLAGS) == NEEDED_FLAGS &&
	       !(vma->vm_flags & ~ALLOWED_FLAGS);
}

/* Returns false if the page at @start cannot be borrowed. */
static bool find_run(struct run *run, unsigned long start, unsigned long end)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;

	if (mmap_read_lock_killable(mm))
		return false;
	run->start = run->end = start;
	while (run->end < end && mm->map_count < MAX_MAPPINGS) {
		vma = vma_lookup(mm, run->end);
		if (!can_borrow(vma) ||
		    (run->end != start && vma->vm_flags != run->flags))
			break;
		run->flags = vma->vm_flags;
		run->offset = vma->vm_pgoff +
			      ((run->end - vma->vm_start) >> PAGE_SHIFT) -
			      ((run->end - start) >> PAGE_SHIFT);
		run->end = min(vma->vm_end, end);
	}
	mmap_read_unlock(mm);
	return run->end != start;
}

/* Sets @first to the first run. All must be locked alike. */
static bool can_borrow_all(struct run *first, unsigned long start,
			   unsigned long end)
{
	struct run run;

	if (!find_run(first, start, end))
		return false;
	for (run = *first; run.end < end;) {
		if (!find_run(&run, run.end, end) ||
		    (run.flags ^ first->flags) & LOCK_FLAGS)
			return false;
	}
	return true;
}

/* Asks for a private mapping, to be charged as one. tnr_remap_mmap() shares it. */
static bool swap_run(struct tnr_memory *memory, const struct run *run)
{
	const unsigned long flags =
		MAP_PRIVATE | MAP_FIXED |
		(run->flags & VM_NORESERVE ? MAP_NORESERVE : 0);

	memory->remapped_flags = VM_SHARED | VM_MAYSHARE |
				 (run->flags & ADVICE_FLAGS);
	return !IS_ERR_VALUE(vm_mmap(memory->file, run->start,
				     run->end - run->start,
				     PROT_READ | PROT_WRITE, flags,
				     run->start - memory->loan->start));
}

/* An edge gets a mapping of its own, which a child still has if the GPU is lost. */
static unsigned long part_end(const struct tnr_loan *loan, unsigned long at)
{
	const unsigned long last = loan->end - PAGE_SIZE;

	return at == loan->start || at == last ? at + PAGE_SIZE : last;
}

/* Returns the index of the first page to lend that it has not replaced. */
static unsigned long swap_all(struct tnr_memory *memory)
{
	const struct tnr_loan *loan = memory->loan;
	unsigned long at = loan->start + loan->margin;
	struct run run;

	while (at < loan->end - loan->margin &&
	       find_run(&run, at, part_end(loan, at)) && swap_run(memory, &run))
		at = run.end;
	return (at - loan->start) >> PAGE_SHIFT;
}

/* Returns whether the page has content. There is no way back, so it cannot fail. */
static bool take_page(struct tnr_memory *memory, unsigned long index)
{
	struct page *old = memory->pin->pages[index];
	void *data = kmap_local_page(old);
	const bool has_content = memchr_inv(data, 0, PAGE_SIZE);

	kunmap_local(data);
	if (has_content)
		copy_highpage(tnr_memory_page(memory, index, __GFP_NOFAIL),
			      old);

	/* Until now a fork() copies the old page. */
	mutex_lock(&memory->lock);
	tnr_pin_drop(memory->pin, index);
	mutex_unlock(&memory->lock);
	return has_content;
}

static int swap_and_copy(struct tnr_memory *memory, bool *has_content)
{
	const unsigned long first = memory->pin->edges, end = swap_all(memory);
	unsigned long index;

	WRITE_ONCE(memory->loan->watched, true);
	if (!tnr_holders_await(memory->pin, first, end,
			       RACING_IO_PATIENCE_MS)) {
		if (!fatal_signal_pending(current))
			pr_warn_ratelimited(
				"process %d pinned memory for I/O while it registered it, and loses its GPU\n",
				task_tgid_nr(current));
		tnr_session_fail(memory->session);
		return -EIO;
	}
	for (index = first; index < end; index++) {
		*has_content |= take_page(memory, index);
		cond_resched();
	}
	return end == memory->count - first ? 0 : -EAGAIN;
}

static struct tnr_memory *memory_for(struct tnr_session *session,
				     unsigned long start, unsigned long count,
				     bool edges)
{
	struct tnr_pin *pin = tnr_pin_create(
		start, count, TNR_PIN_LENT | (edges ? TNR_PIN_EDGES : 0));

	/* EFAULT: an edge may be read-only. */
	if (IS_ERR(pin))
		return PTR_ERR(pin) == -EFAULT ? ERR_PTR(-EAGAIN) :
						 ERR_CAST(pin);
	if (!tnr_holders_await(pin, edges, count - edges, IO_PATIENCE_MS)) {
		tnr_pin_free(pin);
		return ERR_PTR(-EAGAIN);
	}
	return tnr_memory_create(session, count, pin);
}

/* With @edges, the first and the last page are pinned in place. */
static int borrow(struct tnr_registration *registration,
		  struct tnr_session *session, unsigned long start,
		  unsigned long end, bool edges)
{
	const unsigned long margin = edges * PAGE_SIZE;
	const unsigned long count = (end - start) >> PAGE_SHIFT;
	struct tnr_memory *memory;
	bool has_content = false;
	struct run first;
	int error;

	if (count <= 2 * edges ||
	    !can_borrow_all(&first, start + margin, end - margin))
		return -EAGAIN;
	memory = memory_for(session, start, count, edges);
	if (IS_ERR(memory))
		return PTR_ERR(memory);
	error = tnr_loan_create(memory, start) ?: tnr_memory_use(memory);
	if (error)
		goto destroy_memory;

	/* No lock: nobody else can fault on it before it is mapped. */
	memory->loan->offset = first.offset - edges;
	memory->loan->lock_flags = first.flags & LOCK_FLAGS;
	memory->remapper = current;
	error = swap_and_copy(memory, &has_content);
	if (!error) {
		registration->kind =
			edges ? TNR_NL_REGISTRATION_BORROWED_INSIDE :
				TNR_NL_REGISTRATION_BORROWED;
		registration->memory = memory;
		registration->has_content = has_content;
		return 0;
	}

	tnr_give_back(memory);
	tnr_access_open(memory);
	tnr_give_back_finish(session);
	tnr_memory_unuse(memory);
destroy_memory:
	tnr_memory_destroy(memory);
	tnr_memory_put(memory);
	return error;
}

int tnr_borrow(struct tnr_registration *registration,
	       struct tnr_session *session, unsigned long start,
	       unsigned long end)
{
	const int error = borrow(registration, session, start, end, false);

	return error == -EAGAIN ?
		       borrow(registration, session, start, end, true) :
		       error;
}
