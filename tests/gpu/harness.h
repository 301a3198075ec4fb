/* SPDX-License-Identifier: MIT */
/* What the CUDA test programs share. */
#ifndef TNR_GPU_HARNESS_H
#define TNR_GPU_HARNESS_H

#include <cuda.h>
#include <cuda_runtime.h>

#include "case.h"

#define BLOCKS 32
#define THREADS 256

static inline void expect_success(const char *step, cudaError_t error)
{
	if (error != cudaSuccess)
		fail_at(step, "%s", cudaGetErrorName(error));
}

static inline void expect_success(const char *step, CUresult error)
{
	const char *name = "unknown error";

	if (error == CUDA_SUCCESS)
		return;
	cuGetErrorName(error, &name);
	fail_at(step, "%s", name);
}

/* For calls of either API, runtime or driver. */
#define CUDA(call)                                       \
	do {                                             \
		last_step = HERE ": " #call;             \
		expect_success(HERE ": " #call, (call)); \
	} while (0)

#define LAUNCH_GRID(kernel, blocks, threads, stream, ...)                 \
	do {                                                              \
		last_step = HERE ": launch of " #kernel;                  \
		kernel<<<blocks, threads, 0, stream>>>(__VA_ARGS__);      \
		expect_success(HERE ": " #kernel, cudaPeekAtLastError()); \
	} while (0)

#define LAUNCH(kernel, stream, ...) \
	LAUNCH_GRID(kernel, BLOCKS, THREADS, stream, __VA_ARGS__)
#define LAUNCH_ONE(kernel, stream, ...) \
	LAUNCH_GRID(kernel, 1, 1, stream, __VA_ARGS__)

__host__ __device__ static inline uint64_t now(void)
{
#ifdef __CUDA_ARCH__
	uint64_t time;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
	return time;
#else
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
#endif
}

/* Keeps the accesses before it ahead of those after it, for CPU and GPU. */
__host__ __device__ static inline void fence(void)
{
#ifdef __CUDA_ARCH__
	__threadfence_system();
#else
	__sync_synchronize();
#endif
}

/* Waits with plain loads, so that no CUDA call helps the value along. */
__host__ __device__ static inline bool await(const volatile uint32_t *flag,
					     uint32_t value)
{
	uint64_t deadline = now() + PATIENCE;

	while (*flag != value)
		if (now() > deadline)
			return false;
	fence();
	return true;
}

__host__ __device__ static inline void announce(volatile uint32_t *flag,
						uint32_t value)
{
	fence();
	*flag = value;
	fence();
}

#define AWAIT(flag, value)                                        \
	EXPECT(await(flag, value), "%s stayed %u, not %u", #flag, \
	       *(volatile uint32_t *)(flag), (uint32_t)(value))

#endif
