// SPDX-License-Identifier: MIT
/* What lies around a channel: the doorbell's page, and the driver's own channels. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "pattern.h"

#define DOORBELL_BYTES (64 * KIB)
#define CLOCK_AT 0x80

static char *doorbell;

/* libcuda maps nothing else of this size for writing alone. */
extern "C" void *mmap64(void *address, size_t bytes, int access, int flags,
			int file, off64_t offset) noexcept
{
	static auto next = (decltype(&mmap64))dlsym(RTLD_NEXT, "mmap64");
	void *mapped = next(address, bytes, access, flags, file, offset);

	if (bytes == DOORBELL_BYTES && access == PROT_WRITE && !doorbell)
		doorbell = (char *)mapped;
	return mapped;
}

static uint64_t doorbell_clock(void)
{
	volatile uint32_t *halves = (uint32_t *)(doorbell + CLOCK_AT);
	uint32_t high, low;

	do {
		high = halves[1];
		low = halves[0];
	} while (high != halves[1]);
	return (uint64_t)high << 32 | low;
}

__global__ void read_clock(uint64_t *time)
{
	*time = now();
}

static void clock_advances(void)
{
	uint64_t *on_gpu = (uint64_t *)pinned_words(2), before, after;
	/* An emulated guest may stall between any two steps. */
	const uint64_t slack = 50 * MILLISECOND;

	EXPECT(doorbell, "found no doorbell");
	for (int round = 0; round < 3; round++) {
		before = doorbell_clock();
		usleep(200000);
		LAUNCH_ONE(read_clock, 0, on_gpu);
		CUDA(cudaDeviceSynchronize());
		usleep(200000);
		after = doorbell_clock();
		EXPECT(before + slack < *on_gpu && *on_gpu + slack < after,
		       "a kernel saw %lu, between %lu and %lu", *on_gpu, before,
		       after);
	}
}

/* The channel that copies the memory out never asks for its submit token. */
static void checkpoint(void)
{
	uint32_t *device = device_words(WORDS), *pinned = pinned_words(WORDS);
	uint32_t *registered = registered_words(WORDS);
	CUcheckpointLockArgs lock = {};

	LAUNCH(fill, 0, device, WORDS, 1);
	EXCHANGE(pinned, WORDS, 5);
	EXCHANGE(registered, WORDS, 9);
	CUDA(cuCheckpointProcessLock(getpid(), &lock));
	CUDA(cuCheckpointProcessCheckpoint(getpid(), NULL));
	CUDA(cuCheckpointProcessRestore(getpid(), NULL));
	CUDA(cuCheckpointProcessUnlock(getpid(), NULL));
	LAUNCH(advance, 0, device, WORDS);
	LAUNCH(advance, 0, pinned, WORDS);
	LAUNCH(advance, 0, registered, WORDS);
	EXPECT_DEVICE_PATTERN(device, WORDS, 2);
	EXPECT_PATTERN(pinned, WORDS, 7);
	EXPECT_PATTERN(registered, WORDS, 11);
}

MAIN(CASE(clock_advances), CASE(checkpoint))
