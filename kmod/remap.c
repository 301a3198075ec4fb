// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Replaces a shared anonymous mapping by a memory, in place. Unlike pinned
 * pages, that one can fault, so it costs nothing while it is idle.
 *
 * The swap comes first and the copy second. The memory's access is NONE, so a
 * thread that writes meanwhile waits, and nothing that it writes is lost.
 */
#include <linux/highmem.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <linux/sched/signal.h>

#include "access.h"
#include "mapping.h"
#include "remap.h"

static bool is_shared_anonymous(const struct vm_area_struct *vma)
{
	const struct file *file = vma->vm_file;

	/* A private inode is in no folder, so its name cannot change. */
	return file && vma->vm_flags & VM_SHARED &&
	       file_inode(file)->i_sb->s_magic == TMPFS_MAGIC &&
	       IS_PRIVATE(file_inode(file)) &&
	       !strcmp(file->f_path.dentry->d_name.name, "dev/zero");
}

/* Each mapping holds the file, and each other file of it the dentry. */
static bool has_one_holder(struct file *file)
{
	return file_count(file) == 1 && d_count(file->f_path.dentry) == 1;
}

static bool has_pinned_pages(struct file *file)
{
	unsigned long index;
	void *entry;

	xa_for_each(&file->f_mapping->i_pages, index, entry) {
		if (!xa_is_value(entry) && folio_maybe_dma_pinned(entry))
			return true;
		cond_resched();
	}
	return false;
}

void tnr_remap_prepare(struct tnr_remapping *remapping,
		       struct vm_area_struct *vma, unsigned long start,
		       unsigned long end)
{
	struct file *file = vma->vm_file;

	if (vma->vm_start != start || vma->vm_end != end || vma->vm_pgoff ||
	    vma->vm_flags & VM_EXEC || !is_shared_anonymous(vma) ||
	    PAGE_ALIGN(i_size_read(file_inode(file))) != end - start ||
	    !has_one_holder(file) || has_pinned_pages(file))
		return;

	remapping->original = get_file(file);
	remapping->address = start;
	remapping->size = end - start;
	remapping->flags = vma->vm_flags;
}

int tnr_remap_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct tnr_memory *memory = file->private_data;
	const struct tnr_window window = {
		.memory = memory,
		.first = vma->vm_pgoff,
		.count = vma_pages(vma),
		.writable = true,
	};

	/* remap_file_pages() comes here too, with any offset that it likes. */
	if (READ_ONCE(memory->remapper) != current)
		return -EINVAL;

	tnr_mapping_attach(vma, &window);
	vm_flags_set(vma, memory->remapped_flags);
	return 0;
}

static int map_over(const struct tnr_remapping *remapping, struct file *file)
{
	const unsigned long protection =
		(remapping->flags & VM_READ ? PROT_READ : 0) |
		(remapping->flags & VM_WRITE ? PROT_WRITE : 0);
	const unsigned long result = vm_mmap(file, remapping->address,
					     remapping->size, protection,
					     MAP_SHARED | MAP_FIXED, 0);

	return IS_ERR_VALUE(result) ? (int)result : 0;
}

static int copy_page_from(struct tnr_memory *memory, struct file *original,
			  unsigned long index)
{
	struct page *page = tnr_memory_page(memory, index, 0);
	loff_t position = index << PAGE_SHIFT;
	ssize_t size;
	void *data;

	if (!page)
		return -ENOMEM;
	data = kmap_local_page(page);
	size = kernel_read(original, data, PAGE_SIZE, &position);
	kunmap_local(data);
	return size < 0 ? size : 0;
}

/* Skips the holes, which is all of a fresh mapping. */
static int copy_content(struct tnr_registration *registration,
			struct file *original)
{
	unsigned long index;
	loff_t found;
	int error;

	for (index = 0;; index++) {
		found = original->f_op->llseek(original, index << PAGE_SHIFT,
					       SEEK_DATA);
		if (found < 0)
			return found == -ENXIO ? 0 : found;
		index = found >> PAGE_SHIFT;
		if (index >= registration->memory->count)
			return 0;
		if (fatal_signal_pending(current))
			return -EINTR;

		error = copy_page_from(registration->memory, original, index);
		if (error)
			return error;
		registration->has_content = true;
		cond_resched();
	}
}

static int swap_and_copy(struct tnr_registration *registration,
			 const struct tnr_remapping *remapping)
{
	struct file *original = remapping->original;
	int error;

	/* A fork() or a pin may have come between the look and the swap. */
	if (map_over(remapping, registration->memory->file) ||
	    !has_one_holder(original) || has_pinned_pages(original))
		error = -EAGAIN;
	else
		error = copy_content(registration, original);

	/* Also after a failed swap, which may have left a hole. */
	if (error)
		map_over(remapping, original);
	return error;
}

int tnr_remap(struct tnr_registration *registration,
	      struct tnr_session *session,
	      const struct tnr_remapping *remapping)
{
	struct tnr_memory *memory;
	int error;

	memory =
		tnr_memory_create(session, remapping->size >> PAGE_SHIFT, NULL);
	error = PTR_ERR_OR_ZERO(memory);
	if (error)
		goto put_original;
	error = tnr_memory_use(memory);
	if (error)
		goto destroy_memory;

	/* No lock: nobody else can fault on it before it is mapped. */
	memory->remapper = current;
	memory->remapped_flags = remapping->flags & VM_DONTCOPY;
	registration->kind = TNR_NL_REGISTRATION_REMAPPED;
	registration->memory = memory;
	error = swap_and_copy(registration, remapping);
	if (!error)
		goto put_original;

	*registration = (struct tnr_registration){};
	tnr_access_open(memory);
	tnr_memory_unuse(memory);
destroy_memory:
	tnr_memory_destroy(memory);
	tnr_memory_put(memory);
put_original:
	fput(remapping->original);
	return error;
}
