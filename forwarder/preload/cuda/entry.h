/* SPDX-License-Identifier: MIT */
/* Which of libcuda's functions the application gets ours for. */
#ifndef TNR_PRELOAD_CUDA_ENTRY_H
#define TNR_PRELOAD_CUDA_ENTRY_H

/* Returns what to use in place of @found, which dlsym() has found in @handle. */
void *tnr_cuda_entry(void *handle, const char *name, void *found);

#endif
