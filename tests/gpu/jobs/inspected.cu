// SPDX-License-Identifier: MIT
/* What the profilers and the debugger look at. It needs -G. */
#include "harness.h"

__global__ void triple(uint32_t *words, uint32_t factor)
{
	uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;

	words[index] = factor * index;
}

static void run(void)
{
	const size_t count = BLOCKS * THREADS;
	uint32_t *device, last;

	CUDA(cudaMalloc(&device, count * sizeof(*device)));
	LAUNCH(triple, 0, device, 3);
	CUDA(cudaMemcpy(&last, device + count - 1, sizeof(last),
			cudaMemcpyDeviceToHost));
	EXPECT(last == 3 * (count - 1), "the last word is %u", last);
	printf("result last word: %u\n", last);
}

/* With more memory to dump than one call to gpud carries. */
static void crash(void)
{
	void *device;

	CUDA(cudaMalloc(&device, 40 * MIB));
	LAUNCH(triple, 0, NULL, 3);
	cudaDeviceSynchronize();
}

MAIN(CASE(run), CASE(crash))
