/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ANONYMOUS_H
#define TNR_ANONYMOUS_H

#include "loan.h"

/*
 * These take a mapping of @loan, under mmap_lock for writing. The first takes
 * it out of the reach of zaps, and the second is for a mapping that has been
 * through the first. It is then no user of the memory; the caller settles that.
 */
void tnr_anonymous_detach(struct vm_area_struct *vma);
void tnr_anonymous_convert(const struct tnr_loan *loan,
			   struct vm_area_struct *vma);

#endif
