/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ANONYMOUS_H
#define TNR_ANONYMOUS_H

#include "loan.h"

/* Three steps, in this order, each under mmap_lock for writing. */

/* Takes a mapping of a loan out of the reach of zaps. */
void tnr_anonymous_detach(struct vm_area_struct *vma);
/* It is no user of the memory after this, which the caller has to count. */
void tnr_anonymous_convert(const struct tnr_loan *loan,
			   struct vm_area_struct *vma);
/* Removes its last trace. Optional, and not for an mm that fork() is building. */
void tnr_anonymous_settle(struct vm_area_struct *vma, vm_flags_t lock_flags);

#endif
