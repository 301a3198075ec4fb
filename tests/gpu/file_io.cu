// SPDX-License-Identifier: MIT
/* System calls on memory that the GPU shares: the kernel touches it, not we. */
#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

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

/* A plain io_uring, since a GPU host need not have liburing. */
struct ring {
	struct io_uring_params layout;
	struct io_uring_sqe *request;
	char *queues;
	int file;
};

static void *map_ring(int ring, off_t part)
{
	void *mapped = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			    ring, part);

	EXPECT(mapped != MAP_FAILED, "mmap: %s", strerror(errno));
	return mapped;
}

static void open_ring(struct ring *ring)
{
	ring->layout = {};
	SYSTEM(ring->file = syscall(SYS_io_uring_setup, 1, &ring->layout));
	ring->queues = (char *)map_ring(ring->file, IORING_OFF_SQ_RING);
	ring->request = (io_uring_sqe *)map_ring(ring->file, IORING_OFF_SQES);
}

static ssize_t ring_read(struct ring *ring, int file, void *buffer)
{
	auto *sent = (uint32_t *)(ring->queues + ring->layout.sq_off.tail);
	auto *seen = (uint32_t *)(ring->queues + ring->layout.cq_off.head);
	auto *ends = (io_uring_cqe *)(ring->queues + ring->layout.cq_off.cqes);
	int moved;

	*ring->request = {};
	ring->request->opcode = IORING_OP_READ;
	ring->request->fd = file;
	ring->request->addr = (uintptr_t)buffer;
	ring->request->len = BYTES;
	announce(sent, *sent + 1);
	SYSTEM(syscall(SYS_io_uring_enter, ring->file, 1, 1,
		       IORING_ENTER_GETEVENTS, NULL, 0));
	moved = ends[*seen % ring->layout.cq_entries].res;
	announce(seen, *seen + 1);
	errno = -moved;
	return moved;
}

static ssize_t read_by_ring(int file, void *buffer)
{
	static struct ring ring;

	if (!ring.queues)
		open_ring(&ring);
	return ring_read(&ring, file, buffer);
}

/* As Go reads: by a system call of its own, which no hook sees. */
static ssize_t read_raw(int file, void *buffer)
{
	register long offset asm("r10") = 0;
	long result = SYS_pread64;

	asm volatile("syscall"
		     : "+a"(result)
		     : "D"(file), "S"(buffer), "d"(BYTES), "r"(offset)
		     : "rcx", "r11", "memory");
	errno = -result;
	return result;
}

static void read_by(ssize_t (*read_file)(int, void *), uint32_t *shared)
{
	uint32_t *plain = (uint32_t *)aligned_alloc(PAGE, BYTES);
	int file = open_scratch_file(O_DIRECT);

	for (uint32_t seed = 10; seed <= 100; seed += 10) {
		cpu_fill(plain, WORDS, seed);
		WHOLE(pwrite(file, plain, BYTES, 0));
		WHOLE(read_file(file, shared));
		LAUNCH(advance, 0, shared, WORDS);
		CUDA(cudaDeviceSynchronize());
		EXPECT_PATTERN(shared, WORDS, seed + 1);
	}
}

static void ring_pinned(void)
{
	read_by(read_by_ring, pinned_words(WORDS));
}

static void ring_managed(void)
{
	read_by(read_by_ring, managed_words(WORDS));
}

static void ring_registered(void)
{
	read_by(read_by_ring, registered_words(WORDS));
}

static void raw_pinned(void)
{
	read_by(read_raw, pinned_words(WORDS));
}

static void raw_registered(void)
{
	read_by(read_raw, registered_words(WORDS));
}

MAIN(CASE(buffered_pinned), CASE(buffered_managed), CASE(direct_pinned),
     CASE(direct_managed), CASE(ring_pinned), CASE(ring_managed),
     CASE(ring_registered), CASE(raw_pinned), CASE(raw_registered))
