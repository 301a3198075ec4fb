/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_FORK_H
#define TNR_FORK_H

#include "memory.h"

/* From the open() of a child's @vma of borrowed @memory. It ceases to be one. */
void tnr_fork_copy(struct tnr_memory *memory, struct vm_area_struct *vma);

#endif
