// SPDX-License-Identifier: MIT
/* Contexts that come and go in one process, reusing handles and addresses. */
#include "pattern.h"

static void use_every_memory(uint32_t seed)
{
	EXCHANGE(pinned_words(8192), 8192, seed);
	EXCHANGE(managed_words(8192), 8192, seed + 2);
	expect_working_gpu(seed + 4);
}

static void device_reset(void)
{
	for (uint32_t seed = 10; seed <= 20; seed += 10) {
		use_every_memory(seed);
		CUDA(cudaDeviceReset());
	}
}

static void second_context(void)
{
	uint32_t *kept = device_words(WORDS);
	CUcontext first, second;
	CUdevice device;

	LAUNCH(fill, 0, kept, WORDS, 1);
	CUDA(cuCtxGetCurrent(&first));
	CUDA(cuDeviceGet(&device, 0));
	CUDA(cuCtxCreate(&second, NULL, 0, device));
	use_every_memory(10);
	CUDA(cuCtxSetCurrent(first));
	use_every_memory(20);
	CUDA(cuCtxDestroy(second));
	LAUNCH(advance, 0, kept, WORDS);
	EXPECT_DEVICE_PATTERN(kept, WORDS, 2);
}

MAIN(CASE(device_reset), CASE(second_context))
