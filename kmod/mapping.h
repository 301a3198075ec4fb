/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_MAPPING_H
#define TNR_MAPPING_H

#include "memory.h"

/* From an mmap(): makes @vma a mapping of @window, whose memory is in use. */
void tnr_mapping_attach(struct vm_area_struct *vma,
			const struct tnr_window *window);

/* Returns the memory that @vma maps, or NULL if it is not one of ours. */
struct tnr_memory *tnr_mapping_memory(const struct vm_area_struct *vma);
/* Keeps the mappings that @mm gets from now on below TNR_MAPPINGS_END. */
int tnr_mapping_limit_addresses(struct mm_struct *mm);

#endif
