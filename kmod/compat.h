/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Gives older kernels the newest one's interface. Kbuild includes this first in
 * every file, and writes probed.h from probes.c.
 */
#ifndef TNR_COMPAT_H
#define TNR_COMPAT_H

#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/file.h>
#include <linux/mm.h>

#include "probed.h"

#ifdef HAVE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

/* On x86-64 every page is mapped already. */
#ifndef HAVE_KMAP_LOCAL_PAGE
#define kmap_local_page(page) page_address(page)
#define kunmap_local(address) ((void)(address))
#endif

#ifndef HAVE_MAY_SPLIT
#define may_split split
#endif

/* The two differ in their results, which we do not use. */
#ifndef HAVE_NLA_STRSCPY
#define nla_strscpy nla_strlcpy
#endif

#ifndef task_is_running
#define task_is_running(task) (READ_ONCE((task)->state) == TASK_RUNNING)
#endif

/* On these kernels, an mmap() that has called this must not fail afterwards. */
#ifndef HAVE_VMA_SET_FILE
static inline void vma_set_file(struct vm_area_struct *vma, struct file *file)
{
	get_file(file);
	swap(vma->vm_file, file);
	fput(file);
}
#endif

#ifndef HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm,
						unsigned long address)
{
	struct vm_area_struct *vma = find_vma(mm, address);

	return vma && vma->vm_start <= address ? vma : NULL;
}
#endif

/* set_active_memcg() for a task. The kernel's needs an export of Linux 5.14. */
static inline struct mem_cgroup *tnr_set_active_memcg(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	swap(current->active_memcg, memcg);
#endif
	return memcg;
}

/*
 * Before Linux 5.11, a page that is charged to a cgroup is marked so in place of
 * its map count, and cannot be mapped. The charge needs no mark: only cgroup v1's
 * separate count of kernel memory does, as the page is freed.
 */
#ifdef PG_kmemcg
static inline void tnr_page_make_mappable(struct page *page)
{
	if (PageKmemcg(page))
		__ClearPageKmemcg(page);
}

static inline void tnr_page_put_mappable(struct page *page)
{
#ifdef CONFIG_MEMCG
	if (page->mem_cgroup && page_count(page) == 1 && !page_mapped(page))
		__SetPageKmemcg(page);
#endif
	put_page(page);
}
#else
#define tnr_page_make_mappable(page) ((void)(page))
#define tnr_page_put_mappable put_page
#endif

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef HAVE_RELEASE_FAULT_LOCK
static inline void release_fault_lock(struct vm_fault *vmf)
{
	mmap_read_unlock(vmf->vma->vm_mm);
}
#endif

#ifndef HAVE_FOLIO_MAYBE_DMA_PINNED
#define folio_maybe_dma_pinned page_maybe_dma_pinned
#endif

#ifndef HAVE_ZAP_SPECIAL_VMA_RANGE
#define zap_special_vma_range zap_vma_ptes
#endif

static inline void tnr_page_set_index(struct page *page, pgoff_t index)
{
#ifdef HAVE_PAGE_INDEX
	page->index = index;
#else
	page_folio(page)->index = index;
#endif
}

static inline pgoff_t tnr_page_index(struct page *page)
{
	struct page *head = compound_head(page);

#ifdef HAVE_PAGE_INDEX
	return head->index + (page - head);
#else
	return page_folio(page)->index + (page - head);
#endif
}

/* How many references page tables and the swap cache have to an anonymous @head. */
static inline int tnr_page_mm_references(struct page *head)
{
#ifdef HAVE_FOLIO_LARGE_MAPCOUNT
	struct folio *folio = page_folio(head);

	return (folio_test_swapcache(folio) ? folio_nr_pages(folio) : 0) +
	       folio_mapcount(folio);
#else
	/* folio_mapcount() is not exported. */
	const int pages = compound_nr(head);
	int count = PageSwapCache(head) ? pages : 0;
#ifdef HAVE_FOLIO_ENTIRE_MAPCOUNT
	const int entire = pages > 1 ? folio_entire_mapcount(page_folio(head)) :
				       0;
#else
	const int entire = pages > 1 ? compound_mapcount(head) : 0;
#endif
	int i;

	for (i = 0; i < pages; i++)
		count += page_mapcount(head + i) - entire;
	return count + entire;
#endif
}

/* lru_add_drain() is not exported, but releasing an empty batch calls it. */
static inline void tnr_lru_add_drain(void)
{
#ifdef HAVE_FOLIO_BATCH_RELEASE
	struct folio_batch none = {};

	__folio_batch_release(&none);
#else
	struct pagevec none = {};

	__pagevec_release(&none);
#endif
}

#ifdef HAVE_CONST_DEVNODE
#define tnr_devnode_const const
#else
#define tnr_devnode_const
#endif

#endif
