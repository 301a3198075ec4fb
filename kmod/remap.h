/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_REMAP_H
#define TNR_REMAP_H

#include "registration.h"

struct tnr_remapping {
	/* A reference to the mapping's file; NULL if it cannot be remapped. */
	struct file *original;
	unsigned long address, size;
	vm_flags_t flags;
};

/* Under mmap_lock: looks at whether @vma is the range, and nobody else's. */
void tnr_remap_prepare(struct tnr_remapping *remapping,
		       struct vm_area_struct *vma, unsigned long start,
		       unsigned long end);

/* Drops the reference. After -EAGAIN the mapping can still be pinned. */
int tnr_remap(struct tnr_registration *registration,
	      struct tnr_session *session,
	      const struct tnr_remapping *remapping);

/* The mmap() of a memory's own file. */
int tnr_remap_mmap(struct file *file, struct vm_area_struct *vma);

#endif
