/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ADOPT_H
#define TNR_ADOPT_H

#include "registration.h"

struct tnr_adoption {
	/* A reference to the mapping's file, or NULL if it cannot be adopted. */
	struct file *original;
	unsigned long address, size;
	vm_flags_t flags;
};

/* Under mmap_lock: looks at whether @vma is the range, and nobody else's. */
void tnr_adoption_prepare(struct tnr_adoption *adoption,
			  struct vm_area_struct *vma, unsigned long start,
			  unsigned long end);

/* Drops the reference. After -EAGAIN the mapping can still be pinned. */
int tnr_adopt(struct tnr_claim *claim, struct tnr_session *session,
	      const struct tnr_adoption *adoption);

/* The mmap() of a memory's own file. */
int tnr_adopt_mmap(struct file *file, struct vm_area_struct *vma);

#endif
