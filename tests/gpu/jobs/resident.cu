// SPDX-License-Identifier: MIT
/*
 * Usage: resident MIB [managed|ipc]
 *
 * Keeps a pattern in so much device memory, and others in pinned and registered
 * memory. For each line of input it checks and advances all, and prints the time:
 * on a new thread if the line is "thread", and without a pause after "loop".
 */
#include <cuda_runtime.h>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <poll.h>
#include <thread>
#include <unistd.h>

#define HOST_WORDS (1 << 18)
#define MUST(condition) \
	((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

static uint32_t *device, *pinned, *registered, *wrong;
static size_t words;
static uint32_t rounds;

__host__ __device__ uint32_t value_of(size_t index, uint32_t round)
{
	return (index + round) * 2654435761U;
}

__global__ void advance(uint32_t *words, size_t count, uint32_t round,
			uint32_t *wrong)
{
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
	     i += gridDim.x * blockDim.x) {
		if (round && words[i] != value_of(i, round))
			*wrong = 1;
		words[i] = value_of(i, round + 1);
	}
}

/* The CPU reads only some of what the GPU wrote, so that the rest is far away. */
static void step(void)
{
	timespec now;

	advance<<<1024, 256>>>(device, words, rounds, wrong);
	advance<<<64, 256>>>(pinned, HOST_WORDS, rounds, wrong);
	advance<<<64, 256>>>(registered, HOST_WORDS, rounds++, wrong);
	MUST(!cudaDeviceSynchronize());
	MUST(!*wrong && pinned[rounds] == value_of(rounds, rounds));
	MUST(registered[HOST_WORDS / 2] == value_of(HOST_WORDS / 2, rounds));
	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
}

int main(int argc, char **argv)
{
	const char *extra = argc > 2 ? argv[2] : "";
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	cudaIpcMemHandle_t handle;
	uint32_t *managed;
	char line[16];

	setlinebuf(stdout);
	words = strtoul(argv[1], NULL, 10) << 18;
	registered = (uint32_t *)malloc(4 * HOST_WORDS);
	MUST(!cudaMalloc(&device, 4 * words));
	MUST(!cudaMallocHost(&pinned, 4 * HOST_WORDS));
	MUST(!cudaMallocHost(&wrong, 4));
	MUST(!cudaHostRegister(registered, 4 * HOST_WORDS, 0));
	MUST(strcmp(extra, "managed") || !cudaMallocManaged(&managed, 4096));
	MUST(strcmp(extra, "ipc") || !cudaIpcGetMemHandle(&handle, device));
	*wrong = 0;
	step();
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "thread\n"))
			std::thread(step).join();
		else
			do
				step();
			while (!strcmp(line, "loop\n") && !poll(&input, 1, 20));
	}
}
