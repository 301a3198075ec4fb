/* SPDX-License-Identifier: MIT */
/*
 * The calls of CUDA's driver API that ours go on to. Types and numbers are
 * those of its cuda.h; contexts, streams and events are pointers.
 */
#ifndef TNR_PRELOAD_CUDA_DRIVER_H
#define TNR_PRELOAD_CUDA_DRIVER_H

#include "lib/base/util.h"

#define CU_ERROR_NOT_INITIALIZED 3
#define CU_ERROR_UNKNOWN 999
#define CU_STREAM_LEGACY ((void *)1)
#define CU_STREAM_PER_THREAD ((void *)2)
#define CU_CAPTURE_MODE_RELAXED 2
#define CU_EVENT_DISABLE_TIMING 2
#define CU_MEMORY_TYPE_DEVICE 2

enum {
	CU_POINTER_CONTEXT = 1,
	CU_POINTER_MEMORY_TYPE = 2,
	CU_POINTER_IS_MANAGED = 8,
	CU_POINTER_RANGE_START = 11,
	CU_POINTER_RANGE_SIZE = 12,
};

/* clang-format off */
#define TNR_CUDA_CALLS(X)							\
	X(cuCtxGetCurrent, void **context)					\
	X(cuCtxGetId, void *context, uint64_t *id)				\
	X(cuEventCreate, void **event, unsigned int flags)			\
	X(cuEventQuery, void *event)						\
	X(cuEventRecord, void *event, void *stream)				\
	X(cuEventSynchronize, void *event)					\
	X(cuMemGetAddressRange_v2, uint64_t *base, size_t *size, uint64_t address) \
	X(cuMemHostAlloc, void **memory, size_t size, unsigned int flags)	\
	X(cuMemHostRegister_v2, void *start, size_t size, unsigned int flags)	\
	X(cuMemcpyDtoHAsync_v2, void *to, uint64_t from, size_t size, void *stream) \
	X(cuMemcpyHtoDAsync_v2, uint64_t to, const void *from, size_t size, void *stream) \
	X(cuPointerGetAttributes, unsigned int count, const int *names, void **values, uint64_t address) \
	X(cuStreamGetCtx, void *stream, void **context)				\
	X(cuStreamIsCapturing, void *stream, int *status)			\
	X(cuStreamSynchronize, void *stream)					\
	X(cuThreadExchangeStreamCaptureMode, int *mode)
/* clang-format on */

#define TNR_CUDA_MEMBER(name, ...) int (*name)(__VA_ARGS__);

/* libcuda's own. All are set before the application gets a call of ours. */
extern struct tnr_cuda {
	TNR_CUDA_CALLS(TNR_CUDA_MEMBER)
} tnr_cuda;

#endif
