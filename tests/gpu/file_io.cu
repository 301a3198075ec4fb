// SPDX-License-Identifier: MIT
/* System calls on memory that the GPU shares: the kernel touches it, not we. */
#include <fcntl.h>
#include <limits.h>

#include "pattern.h"

#define WHOLE(call)                                                         \
	do {                                                                \
		ssize_t moved;                                              \
                                                                            \
		SYSTEM(moved = (call));                                     \
		EXPECT(moved == BYTES, "%s moved %zd bytes", #call, moved); \
	} while (0)

static int open_scratch_file(int flags)
{
	const char *folder = getenv("TNR_SCRATCH");
	char path[PATH_MAX];
	int file;

	snprintf(path, sizeof(path), "%s/file_io.XXXXXX",
		 folder ? folder : "/var/tmp");
	SYSTEM(file = mkostemp(path, flags));
	SYSTEM(unlink(path));
	return file;
}

/* The CPU never touches @shared, which would fetch it for the system call. */
static void move_through_file(uint32_t *shared, int flags)
{
	uint32_t *plain = (uint32_t *)aligned_alloc(PAGE, BYTES);
	uint32_t *device = device_words(WORDS);
	int file = open_scratch_file(flags);

	for (uint32_t seed = 10; seed <= 30; seed += 10) {
		LAUNCH(fill, 0, shared, WORDS, seed);
		CUDA(cudaDeviceSynchronize());
		SYSTEM(lseek(file, 0, SEEK_SET));
		WHOLE(write(file, shared, BYTES));
		WHOLE(pread(file, plain, BYTES, 0));
		EXPECT_PATTERN(plain, WORDS, seed);

		cpu_fill(plain, WORDS, seed + 2);
		WHOLE(pwrite(file, plain, BYTES, 0));
		SYSTEM(lseek(file, 0, SEEK_SET));
		WHOLE(read(file, shared, BYTES));
		LAUNCH(advance, 0, shared, WORDS);
		CUDA(cudaMemcpy(device, shared, BYTES, cudaMemcpyDefault));
		EXPECT_DEVICE_PATTERN(device, WORDS, seed + 3);
	}
}

static void buffered_pinned(void)
{
	move_through_file(pinned_words(WORDS), 0);
}

static void buffered_managed(void)
{
	move_through_file(managed_words(WORDS), 0);
}

static void direct_pinned(void)
{
	move_through_file(pinned_words(WORDS), O_DIRECT);
}

static void direct_managed(void)
{
	move_through_file(managed_words(WORDS), O_DIRECT);
}

MAIN(CASE(buffered_pinned), CASE(buffered_managed), CASE(direct_pinned),
     CASE(direct_managed))
