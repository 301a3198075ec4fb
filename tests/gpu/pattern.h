/* SPDX-License-Identifier: MIT */
/*
 * Seeded data that either processor can write and check. Every word depends on
 * its index and the seed, so old and misplaced data both show. A kernel can
 * turn one seed's pattern into the next, which proves that it read the first.
 */
#ifndef TNR_GPU_PATTERN_H
#define TNR_GPU_PATTERN_H

#include "harness.h"

__device__ static inline size_t thread_index(void)
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ static inline size_t thread_count(void)
{
	return gridDim.x * blockDim.x;
}

/* Odd and dense, so that a step of the seed changes every byte of a word. */
#define SEED_STEP 0x9e3779b1u

__host__ __device__ static inline uint32_t pattern(uint32_t seed, size_t index)
{
	uint32_t mixed = ((uint32_t)index + 1) * 0x85ebca6bu;

	return (mixed ^ mixed >> 15) * 0xc2b2ae35u + seed * SEED_STEP;
}

__global__ void fill(uint32_t *words, size_t count, uint32_t seed)
{
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[i] = pattern(seed, i);
}

/* Turns the pattern of one seed into that of the next. */
__global__ void advance(uint32_t *words, size_t count)
{
	for (size_t i = thread_index(); i < count; i += thread_count())
		words[i] += SEED_STEP;
}

__global__ void linger(uint64_t nanoseconds)
{
	uint64_t end = now() + nanoseconds;

	while (now() < end)
		__nanosleep(1000);
}

static inline void cpu_fill(uint32_t *words, size_t count, uint32_t seed)
{
	for (size_t i = 0; i < count; i++)
		words[i] = pattern(seed, i);
	/* Drains write-combining buffers. */
	fence();
}

static inline void expect_pattern(const char *place, const uint32_t *words,
				  size_t count, uint32_t seed)
{
	size_t wrong = 0, first = 0, last = 0;
	uint32_t found = 0;

	last_step = place;
	for (size_t i = 0; i < count; i++) {
		uint32_t word = words[i];

		if (word == pattern(seed, i))
			continue;
		if (!wrong++) {
			first = i;
			found = word;
		}
		last = i;
	}
	if (wrong)
		fail_at(place,
			"%zu of %zu words at %p are wrong, from %zu to %zu. The first was %#x and is now %#x; seed %u gives %#x, the seed before %#x",
			wrong, count, words, first, last, found,
			((const volatile uint32_t *)words)[first], seed,
			pattern(seed, first), pattern(seed - 1, first));
}

static inline void expect_device_pattern(const char *place,
					 const uint32_t *device, size_t count,
					 uint32_t seed)
{
	uint32_t *copy = (uint32_t *)calloc(count, sizeof(*copy));

	last_step = place;
	expect_success(place, cudaMemcpy(copy, device, count * sizeof(*copy),
					 cudaMemcpyDeviceToHost));
	expect_pattern(place, copy, count, seed);
	free(copy);
}

#define EXPECT_PATTERN(words, count, seed) \
	expect_pattern(HERE ": reading " #words, words, count, seed)
#define EXPECT_DEVICE_PATTERN(words, count, seed) \
	expect_device_pattern(HERE ": downloading " #words, words, count, seed)

/* The CPU writes @words, a kernel changes them in place, the CPU reads them. */
static inline void exchange(const char *place, uint32_t *words, size_t count,
			    uint32_t seed)
{
	last_step = place;
	cpu_fill(words, count, seed);
	advance<<<BLOCKS, THREADS>>>(words, count);
	expect_success(place, cudaPeekAtLastError());
	expect_success(place, cudaDeviceSynchronize());
	expect_pattern(place, words, count, seed + 1);
}

#define EXCHANGE(words, count, seed) \
	exchange(HERE ": exchanging " #words, words, count, seed)

static inline uint32_t *device_words(size_t count)
{
	uint32_t *words;

	CUDA(cudaMalloc(&words, count * sizeof(*words)));
	return words;
}

static inline uint32_t *pinned_words(size_t count)
{
	uint32_t *words;

	CUDA(cudaMallocHost(&words, count * sizeof(*words)));
	return words;
}

static inline uint32_t *managed_words(size_t count)
{
	uint32_t *words;

	CUDA(cudaMallocManaged(&words, count * sizeof(*words)));
	return words;
}

static inline uint32_t *registered_words(size_t count)
{
	uint32_t *words =
		(uint32_t *)aligned_alloc(PAGE, count * sizeof(*words));

	CUDA(cudaHostRegister(words, count * sizeof(*words), 0));
	return words;
}

static inline cudaStream_t new_stream(void)
{
	cudaStream_t stream;

	CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

static inline void expect_working_gpu(uint32_t seed)
{
	uint32_t *device = device_words(WORDS);

	LAUNCH(fill, 0, device, WORDS, seed);
	LAUNCH(advance, 0, device, WORDS);
	EXPECT_DEVICE_PATTERN(device, WORDS, seed + 1);
	CUDA(cudaFree(device));
}

#endif
