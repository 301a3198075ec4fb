/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Gives older kernels the newest one's interface. Kbuild includes this first in
 * every file, and writes probed.h from probes.c.
 */
#ifndef TNR_COMPAT_H
#define TNR_COMPAT_H

#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/mm.h>
#include <linux/pagevec.h>

#include "probed.h"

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
	return page_folio(page)->index + (page - compound_head(page));
}

/* How many references page tables and the swap cache have to an anonymous @head. */
static inline int tnr_page_mm_references(struct page *head)
{
	struct folio *folio = page_folio(head);
	const int pages = folio_nr_pages(folio);
	int count = folio_test_swapcache(folio) ? pages : 0;
#ifdef HAVE_FOLIO_LARGE_MAPCOUNT
	return count + folio_mapcount(folio);
#else
	/* folio_mapcount() is not exported. */
	const int entire = pages > 1 ? folio_entire_mapcount(folio) : 0;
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
