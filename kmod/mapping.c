// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The application's mappings of a memory.
 *
 * They hold ordinary pages, so that direct I/O, futexes and debuggers work. The
 * handlers make every page table entry themselves, under memory->lock, and give
 * it all the access that its page has. Having a page_mkwrite() makes the kernel
 * keep vm_page_prot read-only, and ask before it would upgrade an entry.
 */
#include <linux/highmem.h>

#include "access.h"
#include "fork.h"
#include "loan.h"
#include "mapping.h"
#include "uapi/tnr_layout.h"

/* For a fault that cannot drop mmap_lock, behind which others cannot be killed. */
#define LOCKED_WAIT (10 * HZ)

/*
 * How many pages to map from the faulting one. It grows with the run of pages
 * behind it that were touched in the same way, so each of several threads that
 * sweep a memory speeds up, while a stray access costs one page.
 */
static unsigned long pages_ahead(struct tnr_memory *memory,
				 struct vm_fault *vmf, bool write)
{
	const struct tnr_page_bits *bits = &memory->bits;
	const unsigned long *touched = write ? bits->exposed : bits->mapped;
	const unsigned long index = vmf->pgoff;
	unsigned long count = 1, end;

	while (count < TNR_FAULT_AROUND && count <= index &&
	       test_bit(index - count, touched))
		count *= 2;

	end = min(index + count, vmf->vma->vm_pgoff + vma_pages(vmf->vma));
	return find_next_zero_bit(write ? bits->writable : bits->readable, end,
				  index) -
	       index;
}

/*
 * vm_insert_page() takes the protection from the VMA, and no exported function
 * inserts an ordinary page with another. Hence the copy.
 */
static void copy_as_writable(struct vm_area_struct *copy,
			     const struct vm_area_struct *vma)
{
	memcpy(copy, vma, sizeof(*copy));
	copy->vm_page_prot = vm_get_page_prot(vma->vm_flags);
}

/* Fails with -EBUSY, too, for a page that has to be faulted for once more. */
static int map_page(struct tnr_memory *memory, struct vm_area_struct *vma,
		    unsigned long address, unsigned long index, gfp_t gfp)
{
	struct page *page = tnr_memory_page(memory, index, gfp);
	int error;

	if (!page)
		return -ENOMEM;
	if (tnr_loan_is_discarded(memory->loan, index)) {
		if (!tnr_access_allows(memory, index, true))
			return -EBUSY;
		clear_bit(index, memory->loan->discarded);
		clear_highpage(page);
	}
	error = vm_insert_page(vma, address, page);
	/* The page table lock orders this against the discard's own zap. */
	if (!error && tnr_loan_is_discarded(memory->loan, index))
		tnr_access_zap(memory, index, 1);
	return error;
}

static vm_fault_t map_pages(struct tnr_memory *memory, struct vm_fault *vmf,
			    unsigned long count)
{
	struct vm_area_struct *vma = vmf->vma, writable_vma;
	unsigned long i, index, address;
	bool writable;
	int error = 0;

	copy_as_writable(&writable_vma, vma);
	for (i = 0; i < count; i++) {
		index = vmf->pgoff + i;
		address = (vmf->address & PAGE_MASK) + (i << PAGE_SHIFT);
		writable = vma->vm_flags & VM_WRITE &&
			   tnr_access_allows(memory, index, true);

		error = map_page(memory, writable ? &writable_vma : vma,
				 address, index, i ? TNR_GFP_AHEAD : 0);
		if (error)
			break;

		__set_bit(index, memory->bits.mapped);
		__set_bit(index, memory->bits.shown);
		if (writable)
			__set_bit(index, memory->bits.exposed);
		__clear_bit(index, memory->bits.owed);
	}
	/* EBUSY: another thread has made the entry. */
	return i || error == -EBUSY ? VM_FAULT_NOPAGE : vmf_error(error);
}

static vm_fault_t wait_for_answer(struct tnr_memory *memory,
				  struct vm_fault *vmf, bool write)
{
	const unsigned long index = vmf->pgoff;
	long left;

	if (!(vmf->flags & FAULT_FLAG_ALLOW_RETRY)) {
		left = wait_event_killable_timeout(
			memory->faulters,
			tnr_access_is_answered(memory, index, write),
			LOCKED_WAIT);
		return left > 0 ? VM_FAULT_NOPAGE : VM_FAULT_SIGBUS;
	}
	if (vmf->flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;

	tnr_memory_get(memory);
	release_fault_lock(vmf);
	wait_event_killable(memory->faulters,
			    tnr_access_is_answered(memory, index, write));
	tnr_memory_put(memory);
	return VM_FAULT_RETRY;
}

static vm_fault_t mapping_fault(struct vm_fault *vmf)
{
	struct tnr_memory *memory = vmf->vma->vm_private_data;
	const bool write = vmf->flags & FAULT_FLAG_WRITE ||
			   tnr_loan_is_discarded(memory->loan, vmf->pgoff);
	vm_fault_t result = 0;

	mutex_lock(&memory->lock);
	__clear_bit(vmf->pgoff, memory->bits.owed);
	if (tnr_access_allows(memory, vmf->pgoff, write))
		result =
			map_pages(memory, vmf, pages_ahead(memory, vmf, write));
	else if (!tnr_access_ask(memory, vmf->pgoff, write))
		result = VM_FAULT_SIGBUS;
	mutex_unlock(&memory->lock);

	return result ?: wait_for_answer(memory, vmf, write);
}

/*
 * A write has met a read-only entry. This handler cannot drop mmap_lock, so it
 * removes the entry, and the write comes back to wait in mapping_fault(). It
 * asks all the same, because a spinning reader may restore the entry each time.
 */
static vm_fault_t mapping_page_mkwrite(struct vm_fault *vmf)
{
	struct tnr_memory *memory = vmf->vma->vm_private_data;
	vm_fault_t result = VM_FAULT_NOPAGE;
	unsigned long count;

	mutex_lock(&memory->lock);
	if (tnr_access_allows(memory, vmf->pgoff, true)) {
		count = pages_ahead(memory, vmf, true);
		tnr_access_zap(memory, vmf->pgoff, count);
		result = map_pages(memory, vmf, count);
	} else if (tnr_access_ask(memory, vmf->pgoff, true)) {
		tnr_access_zap(memory, vmf->pgoff, 1);
	} else {
		result = VM_FAULT_SIGBUS;
	}
	mutex_unlock(&memory->lock);
	return result;
}

static void mapping_open(struct vm_area_struct *vma)
{
	struct tnr_memory *memory = vma->vm_private_data;

	if (memory->loan && vma->vm_mm != memory->session->mm)
		tnr_fork_copy(memory, vma);
	else
		tnr_memory_use_again(memory);
}

/* Under mmap_lock, so this is reported before the address can be used again. */
static void mapping_close(struct vm_area_struct *vma)
{
	tnr_memory_unuse(vma->vm_private_data);
}

/* The GPU knows managed memory by its address, and so does a loan. */
static int mapping_mremap(struct vm_area_struct *vma)
{
	const struct tnr_memory *memory = vma->vm_private_data;

	return memory->is_managed || memory->loan ? -EINVAL : 0;
}

static const struct vm_operations_struct mapping_operations = {
	.open = mapping_open,
	.close = mapping_close,
	.mremap = mapping_mremap,
	.fault = mapping_fault,
	.page_mkwrite = mapping_page_mkwrite,
};

void tnr_mapping_attach(struct vm_area_struct *vma,
			const struct tnr_window *window)
{
	/* VM_DONTEXPAND keeps every fault inside the window. */
	vm_flags_set(vma, VM_MIXEDMAP | VM_DONTEXPAND);
	if (!window->memory->loan)
		vm_flags_set(vma, VM_DONTDUMP);
	if (!window->writable)
		vm_flags_clear(vma, VM_WRITE | VM_MAYWRITE);
	vma->vm_pgoff = window->first;
	vma->vm_private_data = window->memory;
	vma->vm_ops = &mapping_operations;
	vma_set_file(vma, window->memory->file);
	mapping_open(vma);
}

int tnr_mapping_limit_addresses(struct mm_struct *mm)
{
	if (READ_ONCE(mm->mmap_base) <= TNR_MAPPINGS_END)
		return 0;
	if (mmap_write_lock_killable(mm))
		return -EINTR;
	/* The search for a free address goes down from here. */
	WRITE_ONCE(mm->mmap_base, TNR_MAPPINGS_END);
	mmap_write_unlock(mm);
	return 0;
}

struct tnr_memory *tnr_mapping_memory(const struct vm_area_struct *vma)
{
	return vma->vm_ops == &mapping_operations ? vma->vm_private_data : NULL;
}
