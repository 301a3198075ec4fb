// SPDX-License-Identifier: MIT
/* The other ways to get device memory, and to be refused it. */
#include "pattern.h"
#include "vmm.h"

static void stream_ordered(void)
{
	uint32_t *host = pinned_words(1024);
	cudaStream_t stream = new_stream();
	cudaMemPool_t pool;

	CUDA(cudaDeviceGetDefaultMemPool(&pool, 0));
	for (uint32_t round = 1; round <= 6; round++) {
		uint32_t *device;

		CUDA(cudaMallocAsync(&device, round * 16 * MIB, stream));
		LAUNCH(fill, stream, device, WORDS, round);
		CUDA(cudaMemcpyAsync(host, device, 1024 * sizeof(*host),
				     cudaMemcpyDeviceToHost, stream));
		CUDA(cudaFreeAsync(device, stream));
		CUDA(cudaStreamSynchronize(stream));
		EXPECT_PATTERN(host, 1024, round);
		CUDA(cudaMemPoolTrimTo(pool, 0));
	}
}

static void virtual_memory(void)
{
	CUmemGenericAllocationHandle chunks[2];
	uint32_t *views[2];
	CUdeviceptr base;

	CUDA(cudaFree(NULL));
	base = reserve_chunks(2);
	for (int i = 0; i < 2; i++) {
		chunks[i] = create_chunk(CU_MEM_HANDLE_TYPE_NONE);
		views[i] = map_chunk(base + i * CHUNK, chunks[i]);
		LAUNCH(fill, 0, views[i], WORDS, i);
	}
	CUDA(cudaDeviceSynchronize());

	/* The data follows its chunk to the other address. */
	for (int i = 0; i < 2; i++)
		CUDA(cuMemUnmap(base + i * CHUNK, CHUNK));
	for (int i = 0; i < 2; i++) {
		map_chunk(base + i * CHUNK, chunks[1 - i]);
		EXPECT_DEVICE_PATTERN(views[i], WORDS, 1 - i);
		CUDA(cuMemUnmap(base + i * CHUNK, CHUNK));
		CUDA(cuMemRelease(chunks[1 - i]));
	}
	CUDA(cuMemAddressFree(base, 2 * CHUNK));
}

/* Asks for too much at once: filling the card would fail its other users. */
static void out_of_memory(void)
{
	size_t available, total;
	cudaError_t error;
	void *memory;

	CUDA(cudaMemGetInfo(&available, &total));
	error = cudaMalloc(&memory, total + GIB);
	printf("result error %s\n", cudaGetErrorName(error));
	EXPECT(error == cudaErrorMemoryAllocation, "not out of memory");
	cudaGetLastError();
	expect_working_gpu(1);
}

MAIN(CASE(stream_ordered), CASE(virtual_memory), CASE(out_of_memory))
