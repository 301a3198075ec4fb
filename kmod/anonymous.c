// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Turns a mapping of a loan into a private anonymous one, in place.
 *
 * Mapping fresh memory over it would show zeros to other threads until they are
 * filled in, and in a fork() nothing can be mapped at all. Here the page table
 * entries stay. They must be read-only: to the kernel they are then pages of a
 * private mapping that have not been written yet, and it copies each into an
 * anonymous page at the first write.
 *
 * Nothing exported merges mappings. But this one is left fit to merge with its
 * neighbours, as it will at the next mprotect() or madvise() that changes it.
 */
#include <linux/interval_tree_generic.h>

#include "anonymous.h"

#define FIRST_PAGE(vma) ((vma)->vm_pgoff)
#define LAST_PAGE(vma) ((vma)->vm_pgoff + vma_pages(vma) - 1)

/* The kernel's vma_interval_tree_*(), which it does not export. */
INTERVAL_TREE_DEFINE(struct vm_area_struct, shared.rb, unsigned long,
		     shared.rb_subtree_last, FIRST_PAGE, LAST_PAGE,
		     static __maybe_unused, mappings)

/* Depending on the kernel, fork() links a mapping before open() or after it. */
static bool is_linked(struct address_space *space, struct vm_area_struct *vma)
{
	const pgoff_t page = vma->vm_pgoff;
	struct vm_area_struct *each;

	each = mappings_iter_first(&space->i_mmap, page, page);
	while (each && each != vma)
		each = mappings_iter_next(each, page, page);
	return each;
}

void tnr_anonymous_detach(struct vm_area_struct *vma)
{
	struct file *file = vma->vm_file;
	struct address_space *space = file->f_mapping;
	bool linked;

	/* This also shuts out faults that take only the mapping's own lock. */
	vm_flags_clear(vma, VM_SHARED | VM_MAYSHARE);

	i_mmap_lock_write(space);
	linked = is_linked(space, vma);
	if (linked) {
		mappings_remove(vma, &space->i_mmap);
		mapping_unmap_writable(space);
	}
	i_mmap_unlock_write(space);

	/* A mapping gets its reference as it is linked. */
	vma->vm_file = NULL;
	if (linked)
		fput(file);
}

void tnr_anonymous_convert(const struct tnr_loan *loan,
			   struct vm_area_struct *vma)
{
	vm_flags_clear(vma, VM_DONTEXPAND);
	vm_flags_set(vma, VM_MAYEXEC);
	vma_set_anonymous(vma);
	vma->vm_private_data = NULL;
	vma->vm_pgoff += loan->offset;
	WRITE_ONCE(vma->vm_page_prot, vm_get_page_prot(vma->vm_flags));
	if (vma->vm_flags & VM_WRITE)
		vma->vm_mm->data_vm += vma_pages(vma);
}

/*
 * fork() skips the entries of an anonymous mapping that has never been written,
 * and the child would read zeros. Only VM_MIXEDMAP prevents that until then.
 */
void tnr_anonymous_settle(struct vm_area_struct *vma, vm_flags_t lock_flags)
{
	/* First, since the fault joins neighbours that have the same flags. */
	vm_flags_clear(vma, VM_MIXEDMAP);
	vm_flags_set(vma, lock_flags);
	if (lock_flags)
		vma->vm_mm->locked_vm += vma_pages(vma);

	handle_mm_fault(vma, vma->vm_start, FAULT_FLAG_WRITE, NULL);
	if (!vma->anon_vma)
		vm_flags_set(vma, VM_MIXEDMAP);
}
