/* SPDX-License-Identifier: MIT */
#ifndef TNR_PRELOAD_CUDA_REGISTER_H
#define TNR_PRELOAD_CUDA_REGISTER_H

#include "lib/base/util.h"

#define TNR_CUDA_REGISTER "cuMemHostRegister_v2"

/* Ours for that function, whatever other libraries of the process export. */
int tnr_cuda_register(void *start, size_t size, unsigned int flags);

#endif
