// SPDX-License-Identifier: MIT
/* Copies of ordinary memory that are larger than libcuda's own buffers. */
#include "pattern.h"
#include "vmm.h"

#include <thread>
#include <vector>

/* More than a ring of stages; or little, where the client is emulated. */
static size_t large_words(void)
{
	return (getenv("TNR_FORWARDER_PID") ? 3 : 75) * MIB / 4 + 3;
}

static uint32_t *filled(size_t count, uint32_t seed)
{
	uint32_t *words = (uint32_t *)malloc(count * 4);

	cpu_fill(words, count, seed);
	return words;
}

static void there_and_back(size_t count, uint32_t seed, cudaStream_t stream)
{
	uint32_t *host = filled(count, seed), *device = device_words(count);

	CUDA(cudaMemcpyAsync(device, host, count * 4, cudaMemcpyDefault,
			     stream));
	/* The source is the caller's again at once. */
	memset(host, 0, count * 4);
	LAUNCH(advance, stream, device, count);
	CUDA(cudaMemcpyAsync(host, device, count * 4, cudaMemcpyDeviceToHost,
			     stream));
	EXPECT_PATTERN(host, count, seed + 1);
	CUDA(cudaFree(device));
	free(host);
}

static void streams(void)
{
	uint32_t seed = 0;

	for (cudaStream_t stream :
	     { (cudaStream_t)0, cudaStreamPerThread, new_stream() })
		there_and_back(large_words(), seed += 2, stream);
}

/* No byte beside the range changes, on either side. */
static void odd_bytes(void)
{
	const size_t count = 3 * MIB / 4, bytes = count * 4;
	uint8_t *from = (uint8_t *)filled(count, 1);
	uint8_t *to = (uint8_t *)malloc(bytes), *device;

	CUDA(cudaMalloc(&device, bytes));
	for (size_t size : { 2 * MIB + 1, 2 * MIB + 512 * KIB + 7 }) {
		CUDA(cudaMemset(device, 0xaa, bytes));
		CUDA(cudaMemcpy(device + 3, from + 5, size,
				cudaMemcpyHostToDevice));
		memset(to, 0x55, bytes);
		CUDA(cudaMemcpy(to + 1, device + 2, size + 2,
				cudaMemcpyDeviceToHost));
		EXPECT(to[0] == 0x55 && to[1] == 0xaa &&
			       !memcmp(to + 2, from + 5, size) &&
			       to[size + 2] == 0xaa && to[size + 3] == 0x55,
		       "a copy of %zu bytes is wrong", size);
	}
}

static void threads(void)
{
	std::vector<std::thread> all;

	for (uint32_t i = 0; i < (large_words() > MIB ? 6 : 2); i++)
		all.emplace_back(there_and_back, large_words(), 2 * i,
				 i % 2 ? new_stream() : 0);
	for (std::thread &thread : all)
		thread.join();
}

static void CUDART_CB fill_source(void *words)
{
	cpu_fill((uint32_t *)words, 3 * MIB / 4, 7);
}

static void after_earlier_work(void)
{
	const size_t count = 3 * MIB / 4;
	uint32_t *host = filled(count, 1), *device = device_words(count);

	LAUNCH_ONE(linger, 0, 100 * MILLISECOND);
	CUDA(cudaLaunchHostFunc(0, fill_source, host));
	CUDA(cudaMemcpy(device, host, count * 4, cudaMemcpyHostToDevice));
	LAUNCH_ONE(linger, 0, 100 * MILLISECOND);
	LAUNCH(advance, 0, device, count);
	EXPECT_DEVICE_PATTERN(device, count, 8);
}

static void past_the_end(void)
{
	const size_t count = 4 * MIB / 4;
	uint32_t *host = filled(2 * count, 1), *device = device_words(count);

	LAUNCH(fill, 0, device, count, 5);
	EXPECT(cudaMemcpy(device, host, count * 4 + 4,
			  cudaMemcpyHostToDevice) == cudaErrorInvalidValue,
	       "a copy past the end was not refused");
	cudaGetLastError();
	EXPECT_DEVICE_PATTERN(device, count, 5);
}

static void across_mappings(void)
{
	const size_t count = 2 * CHUNK / 4;
	uint32_t *host = filled(count, 3), *device;
	CUdeviceptr address;

	CUDA(cudaFree(NULL));
	address = reserve_chunks(3);
	device = map_chunk(address, create_chunk(CU_MEM_HANDLE_TYPE_NONE));
	map_chunk(address + CHUNK, create_chunk(CU_MEM_HANDLE_TYPE_NONE));
	CUDA(cudaMemcpy(device, host, count * 4, cudaMemcpyHostToDevice));
	LAUNCH(advance, 0, device, count);
	EXPECT_DEVICE_PATTERN(device, count, 4);
}

/* A graph reads its source when it runs, and another thread's copy spares it. */
static void captured(void)
{
	const size_t count = 3 * MIB / 4;
	uint32_t *host = filled(count, 1), *device = device_words(2 * count);
	cudaStream_t stream = new_stream(), other = new_stream();
	cudaGraphExec_t launchable;
	cudaGraph_t graph;

	CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	CUDA(cudaMemcpyAsync(device, host, count * 4, cudaMemcpyDefault,
			     stream));
	std::thread([&] {
		CUDA(cudaMemcpyAsync(device + count, host, count * 4,
				     cudaMemcpyDefault, other));
	}).join();
	CUDA(cudaStreamEndCapture(stream, &graph));
	CUDA(cudaGraphInstantiate(&launchable, graph));
	cpu_fill(host, count, 2);
	CUDA(cudaGraphLaunch(launchable, stream));
	CUDA(cudaDeviceSynchronize());
	EXPECT_DEVICE_PATTERN(device, count, 2);
	EXPECT_DEVICE_PATTERN(device + count, count, 1);
}

static void after_reset(void)
{
	there_and_back(3 * MIB / 4, 1, 0);
	CUDA(cudaDeviceReset());
	there_and_back(3 * MIB / 4, 3, 0);
}

MAIN(CASE(streams), CASE(odd_bytes), CASE(threads), CASE(after_earlier_work),
     CASE(past_the_end), CASE(across_mappings), CASE(captured),
     CASE(after_reset))
