/* SPDX-License-Identifier: MIT */
/* CUDA's driver API, for programs that are built without the toolkit. */
#ifndef TNR_GPU_LIBCUDA_H
#define TNR_GPU_LIBCUDA_H

#include "tests/gpu/case.h"

#include <ffnvcodec/dynlink_loader.h>

#define CUDA(call)                                            \
	do {                                                  \
		CUresult result;                              \
                                                              \
		last_step = HERE ": " #call;                  \
		result = (call);                              \
		EXPECT(!result, "%s gave %d", #call, result); \
	} while (0)

/* Leaves a context current. */
static inline CudaFunctions *start_cuda(void)
{
	CudaFunctions *cuda = NULL;
	CUcontext context;
	CUdevice device;

	EXPECT(!cuda_load_functions(&cuda, NULL), "cannot load libcuda");
	CUDA(cuda->cuInit(0));
	CUDA(cuda->cuDeviceGet(&device, 0));
	CUDA(cuda->cuCtxCreate(&context, 0, device));
	return cuda;
}

#endif
