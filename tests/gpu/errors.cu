// SPDX-License-Identifier: MIT
/* A kernel's fault ends its own context with the right error, and no other. */
#include <assert.h>

#include "child.h"
#include "pattern.h"

static void expect_error(cudaError_t expected)
{
	cudaError_t error;
	void *memory;

	last_step = HERE ": waiting for the error";
	error = cudaDeviceSynchronize();
	printf("result error %s\n", cudaGetErrorName(error));
	EXPECT(error == expected, "expected %s", cudaGetErrorName(expected));
	printf("result afterwards %s\n",
	       cudaGetErrorName(cudaMalloc(&memory, MIB)));
}

static void store_out_of_bounds(int)
{
	LAUNCH_ONE(fill, 0, (uint32_t *)PAGE, 1, 0);
	expect_error(cudaErrorIllegalAddress);
}

__global__ void insist(bool condition)
{
	assert(condition);
}

static void fail_assertion(int)
{
	LAUNCH_ONE(insist, 0, false);
	expect_error(cudaErrorAssert);
}

static void illegal_address(void)
{
	finish_child(start_child(store_out_of_bounds));
	expect_working_gpu(1);
}

static void device_assert(void)
{
	finish_child(start_child(fail_assertion));
	expect_working_gpu(1);
}

MAIN(CASE(illegal_address), CASE(device_assert))
