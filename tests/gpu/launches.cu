// SPDX-License-Identifier: MIT
/* The other ways to start a kernel. Needs nvcc's -rdc=true. */
#include <cooperative_groups.h>

#include "pattern.h"

/* After the barrier, each thread changes words that another block wrote. */
__global__ void fill_then_advance(uint32_t *words, size_t count, uint32_t seed)
{
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[i] = pattern(seed, i);
	cooperative_groups::this_grid().sync();
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[count - 1 - i] += SEED_STEP;
}

static void cooperative(void)
{
	uint32_t *device = device_words(WORDS), seed = 5;
	size_t count = WORDS;
	void *arguments[] = { &device, &count, &seed };

	CUDA(cudaLaunchCooperativeKernel((void *)fill_then_advance, BLOCKS,
					 THREADS, arguments));
	EXPECT_DEVICE_PATTERN(device, WORDS, 6);
}

__global__ void launch_children(uint32_t *words, size_t count, uint32_t seed)
{
	fill<<<BLOCKS, THREADS>>>(words, count, seed);
	for (int child = 0; child < 3; child++)
		advance<<<BLOCKS, THREADS>>>(words, count);
}

static void device_side(void)
{
	uint32_t *device = device_words(WORDS);

	for (uint32_t seed = 10; seed <= 30; seed += 10) {
		LAUNCH_ONE(launch_children, 0, device, WORDS, seed);
		CUDA(cudaDeviceSynchronize());
		EXPECT_DEVICE_PATTERN(device, WORDS, seed + 3);
	}
}

static cudaGraph_t capture(cudaStream_t stream, uint32_t *words, uint32_t seed)
{
	cudaGraph_t graph;

	CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	LAUNCH(fill, stream, words, 1024, seed);
	for (int node = 0; node < 5; node++)
		LAUNCH(advance, stream, words, 1024);
	CUDA(cudaStreamEndCapture(stream, &graph));
	return graph;
}

static void graph_update(void)
{
	uint32_t *targets[2] = { device_words(1024), device_words(1024) };
	cudaStream_t stream = new_stream();
	cudaGraphExecUpdateResultInfo outcome;
	cudaGraphExec_t executable;

	CUDA(cudaGraphInstantiate(&executable, capture(stream, targets[0], 0)));
	CUDA(cudaGraphLaunch(executable, stream));
	for (uint32_t round = 1; round <= 10; round++) {
		uint32_t *target = targets[round % 2];
		cudaGraph_t changed = capture(stream, target, 10 * round);

		CUDA(cudaGraphExecUpdate(executable, changed, &outcome));
		CUDA(cudaGraphLaunch(executable, stream));
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_DEVICE_PATTERN(target, 1024, 10 * round + 5);
		CUDA(cudaGraphDestroy(changed));
	}
}

MAIN(CASE(cooperative), CASE(device_side), CASE(graph_update))
