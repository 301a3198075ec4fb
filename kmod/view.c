// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The forwarder's mapping of a memory. It maps bare frames, which works for
 * pinned anonymous pages too, and leaves the pages' reference counts to tell of
 * the application's I/O. In return it has to keep the memory alive.
 */
#include <linux/highmem.h>

#include "memory.h"
#include "pin.h"
#include "view.h"

static unsigned long index_of(const struct vm_fault *vmf)
{
	return (vmf->address - vmf->vma->vm_start) >> PAGE_SHIFT;
}

/* Grows with the run of pages behind @index that exist. */
static unsigned long pages_ahead(struct tnr_memory *memory, unsigned long index)
{
	unsigned long count = tnr_pin_is_whole(memory->pin) ? TNR_FAULT_AROUND :
							      1;

	while (count < TNR_FAULT_AROUND && count <= index &&
	       xa_load(&memory->pages, index - count))
		count *= 2;
	return min(count, memory->count - index);
}

/*
 * A SIGBUS in the forwarder would end every session. So it gets its page in any
 * case, and if the application cannot pay for it, that one's session fails.
 */
static struct page *needed_page(struct tnr_memory *memory, unsigned long index)
{
	struct tnr_session *session = memory->session;
	struct page *page;

	if (!tnr_session_has_failed(session)) {
		page = tnr_memory_page(memory, index, TNR_GFP_NO_OOM);
		if (page)
			return page;
		pr_warn_ratelimited(
			"a process of user %u is out of memory, and loses its GPU\n",
			from_kuid(&init_user_ns, session->user));
		tnr_session_fail(session);
	}
	return tnr_memory_page(memory, index, __GFP_NOFAIL);
}

static vm_fault_t map_page(struct vm_area_struct *vma, unsigned long index,
			   bool needed)
{
	struct tnr_memory *memory = vma->vm_private_data;
	struct page *page = tnr_pin_page(memory->pin, index);

	if (!page && needed)
		page = needed_page(memory, index);
	else if (!page)
		page = tnr_memory_page(memory, index, TNR_GFP_AHEAD);
	if (!page)
		return VM_FAULT_OOM;
	return vmf_insert_pfn(vma, vma->vm_start + (index << PAGE_SHIFT),
			      page_to_pfn(page));
}

static vm_fault_t view_fault(struct vm_fault *vmf)
{
	struct tnr_memory *memory = vmf->vma->vm_private_data;
	unsigned long index = index_of(vmf);
	const unsigned long end = index + pages_ahead(memory, index);
	const vm_fault_t result = map_page(vmf->vma, index, true);

	while (++index < end && !tnr_session_has_failed(memory->session)) {
		if (map_page(vmf->vma, index, false) != VM_FAULT_NOPAGE)
			break;
	}
	return result;
}

/*
 * What the application may not write to, such as a library's page cache, the
 * GPU host may not either. The forwarder gets a copy to write to.
 */
static vm_fault_t view_copy_on_write(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;
	struct tnr_memory *memory = vma->vm_private_data;
	const unsigned long address = vmf->address & PAGE_MASK;
	const unsigned long index = index_of(vmf);
	struct page *copy = needed_page(memory, index);

	copy_highpage(copy, memory->pin->pages[index]);
	zap_special_vma_range(vma, address, PAGE_SIZE);
	return vmf_insert_pfn_prot(vma, address, page_to_pfn(copy),
				   vm_get_page_prot(vma->vm_flags));
}

static bool count_views(struct tnr_memory *memory, int change)
{
	bool allowed;

	mutex_lock(&memory->lock);
	allowed = !memory->given_back;
	if (allowed)
		memory->views += change;
	mutex_unlock(&memory->lock);
	return allowed;
}

static void view_open(struct vm_area_struct *vma)
{
	tnr_memory_get(vma->vm_private_data);
	count_views(vma->vm_private_data, 1);
}

static void view_close(struct vm_area_struct *vma)
{
	count_views(vma->vm_private_data, -1);
	tnr_memory_put(vma->vm_private_data);
}

static int view_may_split(struct vm_area_struct *vma, unsigned long address)
{
	return -EINVAL;
}

static const struct vm_operations_struct view_operations = {
	.open = view_open,
	.close = view_close,
	.may_split = view_may_split,
	.fault = view_fault,
};

/* Having a pfn_mkwrite() makes the kernel keep vm_page_prot read-only. */
static const struct vm_operations_struct read_only_view_operations = {
	.open = view_open,
	.close = view_close,
	.may_split = view_may_split,
	.fault = view_fault,
	.pfn_mkwrite = view_copy_on_write,
};

int tnr_view_attach(struct tnr_session *session, struct vm_area_struct *vma)
{
	struct tnr_memory *memory = tnr_memory_find(session, vma->vm_pgoff);

	if (!memory)
		return -ENOENT;
	if (!(vma->vm_flags & VM_SHARED) || vma_pages(vma) != memory->count ||
	    !count_views(memory, 1)) {
		tnr_memory_put(memory);
		return -EINVAL;
	}

	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP |
				  VM_DONTCOPY);
	vma->vm_private_data = memory;
	if (memory->pin && !memory->pin->writable)
		vma->vm_ops = &read_only_view_operations;
	else
		vma->vm_ops = &view_operations;
	return 0;
}
