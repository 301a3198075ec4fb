// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Not part of the module. Kbuild compiles each block by itself to learn what
 * the kernel has, since distributions backport and so versions do not tell.
 */
#include <linux/device.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#ifdef PROBE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#elif __has_include(<linux/folio_batch.h>)
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif
#include <net/netlink.h>

void probe(void *any);

void probe(void *any)
{
#ifdef PROBE_KMAP_LOCAL_PAGE
	kmap_local_page(any);
#endif
#ifdef PROBE_MAY_SPLIT
	((struct vm_operations_struct *)any)->may_split = NULL;
#endif
#ifdef PROBE_NLA_STRSCPY
	nla_strscpy(any, NULL, 0);
#endif
#ifdef PROBE_VMA_SET_FILE
	vma_set_file(any, NULL);
#endif
#ifdef PROBE_VMA_LOOKUP
	vma_lookup(any, 0);
#endif
#ifdef PROBE_FOLIO_ENTIRE_MAPCOUNT
	folio_entire_mapcount(any);
#endif
#ifdef PROBE_VM_FLAGS_SET
	vm_flags_set(any, 0);
#endif
#ifdef PROBE_RELEASE_FAULT_LOCK
	release_fault_lock(any);
#endif
#ifdef PROBE_PAGE_INDEX
	((struct page *)any)->index = 0;
#endif
#ifdef PROBE_FOLIO_MAYBE_DMA_PINNED
	folio_maybe_dma_pinned(any);
#endif
#ifdef PROBE_FOLIO_LARGE_MAPCOUNT
	folio_large_mapcount(any);
#endif
#ifdef PROBE_FOLIO_BATCH_RELEASE
	__folio_batch_release(any);
#endif
#ifdef PROBE_ZAP_SPECIAL_VMA_RANGE
	zap_special_vma_range(any, 0, 0);
#endif
}

#ifdef PROBE_CONST_DEVNODE
static_assert(__same_type(((struct class *)NULL)->devnode,
			  char *(*)(const struct device *, umode_t *)));
#endif
