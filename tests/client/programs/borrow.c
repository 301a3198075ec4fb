/* SPDX-License-Identifier: MIT */
/* cudaHostRegister() on private memory, which must go on behaving as such. */
#include <errno.h>
#include <linux/futex.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/client/client.h"

#define PAGES 24
#define SIZE (PAGES * PAGE)
#define HUGE_SIZE (2 * MIB)
/* As libcuda passes them. */
#define DESCRIPTOR_FLAGS 0x40001010

enum source {
	MAPPED,
	BRK_HEAP,
	MALLOC_MAPPED,
	HUGE,
	SEVERAL_MAPPINGS
};

static struct channel *channel;
static atomic_bool stop;

static uint8_t *map_private(void *address, size_t size)
{
	address = mmap(address, size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0),
		       -1, 0);
	CHECK(address != MAP_FAILED);
	return address;
}

static uint8_t *allocate(enum source source)
{
	uint8_t *bytes;

	if (source == BRK_HEAP || source == MALLOC_MAPPED) {
		mallopt(M_MMAP_THRESHOLD, source == BRK_HEAP ? 2 * SIZE : PAGE);
		mallopt(M_TOP_PAD, 0);
		mallopt(M_TRIM_THRESHOLD, 0);
		malloc_trim(0);
		return malloc(SIZE);
	}
	bytes = map_private(NULL, source == HUGE ? 2 * HUGE_SIZE : SIZE);
	if (source == HUGE) {
		bytes += -address_of(bytes) % HUGE_SIZE;
		madvise(bytes, HUGE_SIZE, MADV_HUGEPAGE);
	}
	if (source == SEVERAL_MAPPINGS)
		CHECK(!madvise(bytes + 5 * PAGE, 5 * PAGE, MADV_DONTDUMP));
	return bytes;
}

static struct buffer lend(void *bytes, size_t size)
{
	struct buffer buffer;

	CHECK(buffer_register(channel->context, &buffer, bytes, size));
	return buffer;
}

static void take_back(struct buffer *buffer)
{
	buffer_free(channel->context, buffer);
}

static void gpu_writes(void *bytes, uint64_t seed)
{
	push_fill(channel, bytes, SIZE, seed);
	channel_finish(channel);
}

/* Returns memory that the GPU has filled with pattern 2, and the CPU not read. */
static uint8_t *start(enum source source, struct buffer *buffer)
{
	uint8_t *bytes;

	channel = channel_open_first();
	bytes = allocate(source);
	pattern_fill(bytes, SIZE, 1);
	*buffer = lend(bytes, SIZE);
	CHECK(channel_sees_pattern(channel, bytes, SIZE, 1));
	gpu_writes(bytes, 2);
	return bytes;
}

static void there_and_back(int source)
{
	struct buffer buffer;
	uint8_t *bytes = start(source, &buffer);

	take_back(&buffer);
	CHECK(pattern_holds(bytes, SIZE, 2));

	buffer = lend(bytes, SIZE);
	CHECK(channel_sees_pattern(channel, bytes, SIZE, 2));
	pattern_fill(bytes, SIZE, 3);
	take_back(&buffer);
	CHECK(pattern_holds(bytes, SIZE, 3));

	CHECK(!madvise(buffer.bytes + PAGE, PAGE, MADV_DONTNEED));
	CHECK_EQUAL(load64(buffer.bytes + PAGE), 0);
}

static void *count_up(void *bytes)
{
	uintptr_t count;

	for (count = 0; !stop; count++)
		atomic_fetch_add((atomic_ulong *)((uint8_t *)bytes +
						  count % PAGES * PAGE),
				 1);
	return (void *)count;
}

static void under_a_writer(int variant tnr_unused)
{
	uint8_t *bytes = allocate(MAPPED);
	struct buffer buffer;
	uint64_t total = 0;
	pthread_t writer;
	void *count;

	channel = channel_open_first();
	CHECK(!pthread_create(&writer, NULL, count_up, bytes));
	for (unsigned int round = 0; round < port_rounds(40); round++) {
		buffer = lend(bytes, SIZE);
		take_back(&buffer);
	}
	stop = true;
	pthread_join(writer, &count);
	for (size_t at = 0; at < SIZE; at += PAGE)
		total += load64(bytes + at);
	CHECK_EQUAL(total, (uintptr_t)count);
}

static void use_own_copy(int socket, void *bytes)
{
	peer_receive(socket);
	CHECK(pattern_holds(bytes, SIZE, 2));
	pattern_fill(bytes, SIZE, 4);
	peer_send(socket, 0);
	peer_receive(socket);
	CHECK(pattern_holds(bytes, SIZE, 4));
}

static void child_gets_a_copy(int variant tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(BRK_HEAP, &buffer);
	struct peer child = peer_start(use_own_copy, bytes);

	pattern_fill(bytes, SIZE, 3);
	peer_send(child.socket, 0);
	peer_receive(child.socket);
	CHECK(channel_sees_pattern(channel, bytes, SIZE, 3));
	CHECK(pattern_holds(bytes, SIZE, 3));

	gpu_writes(bytes, 5);
	take_back(&buffer);
	peer_send(child.socket, 0);
	peer_join(&child);
}

static void fork_and_die(int socket, void *argument tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(MAPPED, &buffer);

	if (fork())
		_exit(EXIT_SUCCESS);
	peer_receive(socket);
	peer_send(socket, pattern_holds(bytes, SIZE, 2));
	_exit(EXIT_SUCCESS);
}

static void child_outlives_parent(int variant tnr_unused)
{
	struct peer parent = peer_start(fork_and_die, NULL);
	const int socket = dup(parent.socket);

	peer_join(&parent);
	peer_send(socket, 0);
	CHECK(peer_receive(socket));
}

static void discard(int variant tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(MAPPED, &buffer);
	const bool refused = madvise(bytes + PAGE, 2 * PAGE, MADV_DONTNEED);

	/* One page is read while it is registered, and one only after. */
	CHECK(refused ? pattern_holds(bytes, SIZE, 2) : !load64(bytes + PAGE));
	take_back(&buffer);
	CHECK(refused || (!load64(bytes + PAGE) && !load64(bytes + 2 * PAGE)));
	CHECK(pattern_holds(bytes, PAGE, 2));
	CHECK_EQUAL(load64(bytes + 3 * PAGE), sim_pattern(2, 3 * PAGE / 8));
}

static void freed_first(int source)
{
	struct buffer buffer;
	uint8_t *bytes = start(source, &buffer);

	free(bytes);
	malloc_trim(0);
	bytes = malloc(SIZE);
	pattern_fill(bytes, SIZE, 3);
	take_back(&buffer);
	CHECK(pattern_holds(bytes, SIZE, 3));
	free(bytes);
}

static void reallocated(int while_registered)
{
	struct buffer buffer;
	uint8_t *bytes = start(MALLOC_MAPPED, &buffer), *larger;

	if (!while_registered)
		take_back(&buffer);
	larger = realloc(bytes, 64 * SIZE);
	CHECK(larger && pattern_holds(larger, SIZE, 2));
	pattern_fill(larger, 2 * SIZE, 3);
	if (while_registered)
		take_back(&buffer);
	CHECK(pattern_holds(larger, 2 * SIZE, 3));
	free(larger);
}

static void mapped_over(int variant tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(MAPPED, &buffer);
	uint8_t *other = map_private(bytes + 4 * PAGE, 4 * PAGE);
	unsigned char resident;

	pattern_fill(other, 4 * PAGE, 3);
	CHECK(!munmap(bytes + 10 * PAGE, PAGE));
	take_back(&buffer);
	CHECK(pattern_holds(bytes, 4 * PAGE, 2));
	CHECK(pattern_holds(other, 4 * PAGE, 3));
	CHECK(mincore(bytes + 10 * PAGE, PAGE, &resident) && errno == ENOMEM);
	CHECK_EQUAL(load64(bytes + 11 * PAGE), sim_pattern(2, 11 * PAGE / 8));
}

/* The simulator has one address space for a process, so this one gives no address. */
static void second_context(int variant tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(MALLOC_MAPPED, &buffer);
	struct context *other = context_open();
	struct nv_rm_alloc_memory call = {
		.client = other->client,
		.parent = other->device,
		.object = ++other->last_handle,
		.class_id = NV01_MEMORY_SYSTEM_OS_DESCRIPTOR,
		.flags = DESCRIPTOR_FLAGS,
		.memory = address_of(buffer.bytes),
		.limit = buffer.size - 1,
		.fd = -1,
	};

	CHECK(!rm_escape(other->gpu, NV_ESC_RM_ALLOC_MEMORY, &call,
			 sizeof(call)));
	CHECK_EQUAL(call.status, NV_OK);
	CHECK(pattern_holds(bytes, SIZE, 2));

	gpu_writes(bytes, 3);
	take_back(&buffer);
	CHECK(pattern_holds(bytes, SIZE / 2, 3));
	CHECK_EQUAL(rm_free(other, other->device, call.object), NV_OK);
	CHECK(pattern_holds(bytes, SIZE, 3));
}

static void *wait_for_zero(void *word)
{
	uint32_t value;

	while ((value = atomic_load((atomic_uint *)word)))
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
	return NULL;
}

static void system_calls(int variant tnr_unused)
{
	struct buffer buffer;
	uint8_t *bytes = start(MAPPED, &buffer);
	const int fd = memfd_create("borrow", 0);
	void *futex = bytes + PAGE;
	pthread_t waiter;

	CHECK_EQUAL(write(fd, bytes, SIZE), SIZE);
	gpu_writes(bytes, 3);
	CHECK_EQUAL(pread(fd, bytes, SIZE, 0), SIZE);
	CHECK(channel_sees_pattern(channel, bytes, SIZE, 2));

	CHECK(!pthread_create(&waiter, NULL, wait_for_zero, futex));
	case_sleep(50);
	atomic_store((atomic_uint *)futex, 0);
	syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1);
	pthread_join(waiter, NULL);
}

const struct test_case test_cases[] = {
	{ "back-mapped", there_and_back, MAPPED },
	{ "back-brk", there_and_back, BRK_HEAP },
	{ "back-malloc", there_and_back, MALLOC_MAPPED },
	{ "back-huge", there_and_back, HUGE },
	{ "back-several", there_and_back, SEVERAL_MAPPINGS },
	{ "writer", under_a_writer, 0 },
	{ "fork-copy", child_gets_a_copy, 0 },
	{ "fork-orphan", child_outlives_parent, 0 },
	{ "discard", discard, 0 },
	{ "free-brk", freed_first, BRK_HEAP },
	{ "free-malloc", freed_first, MALLOC_MAPPED },
	{ "realloc-during", reallocated, true },
	{ "realloc-after", reallocated, false },
	{ "mapped-over", mapped_over, 0 },
	{ "second-context", second_context, 0 },
	{ "system-calls", system_calls, 0 },
	{}
};
