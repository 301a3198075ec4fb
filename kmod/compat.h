/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Gives older kernels the newest one's interface. Kbuild includes this first in
 * every file, and writes probed.h from probes.c.
 */
#ifndef TNR_COMPAT_H
#define TNR_COMPAT_H

#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/mm.h>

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

#ifdef HAVE_CONST_DEVNODE
#define tnr_devnode_const const
#else
#define tnr_devnode_const
#endif

#endif
