// SPDX-License-Identifier: MIT
/*
 * The GPU vanishes during a sync. The check causes that when it reads the cue,
 * and then watches the GPU host free the memory.
 */
#include "pattern.h"

static void expect_error_from_sync(void)
{
	cudaError_t error;
	uint64_t start;

	expect_working_gpu(1);
	device_words(GIB / sizeof(uint32_t));
	LAUNCH_ONE(linger, 0, 20 * SECOND);
	puts("ready to lose the GPU");
	start = now();
	last_step = HERE ": waiting for the error";
	error = cudaDeviceSynchronize();
	printf("the sync gave %s after %llu ms\n", cudaGetErrorName(error),
	       (now() - start) / MILLISECOND);
	EXPECT(error != cudaSuccess, "the loss went unnoticed");
}

static void worker_killed(void)
{
	expect_error_from_sync();
}

static void link_cut(void)
{
	expect_error_from_sync();
}

MAIN(CASE(worker_killed), CASE(link_cut))
