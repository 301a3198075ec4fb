/* SPDX-License-Identifier: MIT */
/* Each kind of host memory, used by one side at a time. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/client.h"

#define SIZE (40 * PAGE)

static void gpu_writes(struct channel *channel, void *bytes, size_t size,
		       uint64_t seed)
{
	push_fill(channel, bytes, size, seed);
	channel_finish(channel);
}

static void take_turns(struct channel *channel, void *bytes, size_t size)
{
	for (unsigned int round = 0; round < port_rounds(3); round++) {
		uint64_t seed = case_random();

		gpu_writes(channel, bytes, size, seed);
		CHECK(pattern_holds(bytes, size, seed));
		pattern_fill(bytes, size, ~seed);
		CHECK(channel_sees_pattern(channel, bytes, size, ~seed));
	}
}

static void both_ways(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, SIZE);

	take_turns(channel, buffer.bytes, buffer.size);
	buffer_free(channel->context, &buffer);
}

/* Each store changes nothing in the client's old copy, but must arrive. */
static void restore_old_values(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, SIZE);

	for (int round = 0; round < 3; round++) {
		pattern_fill(buffer.bytes, SIZE, 1);
		CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE, 1));
		gpu_writes(channel, buffer.bytes, SIZE, 2);
	}
}

static void register_unaligned_heap(int variant tnr_unused)
{
	const size_t margin = 1000;
	struct channel *channel = channel_open_first();
	uint8_t *block = malloc(3 * PAGE + 2 * margin);
	uint8_t *middle = block + margin, *after = middle + 3 * PAGE;
	struct buffer buffer;

	pattern_fill(block, margin, 1);
	pattern_fill(middle, 3 * PAGE, 2);
	CHECK(buffer_register(channel->context, &buffer, middle, 3 * PAGE));
	pattern_fill(after, margin, 3);

	CHECK(channel_sees_pattern(channel, middle, 3 * PAGE, 2));
	take_turns(channel, middle, 3 * PAGE);
	buffer_free(channel->context, &buffer);
	CHECK(pattern_holds(block, margin, 1));
	CHECK(pattern_holds(after, margin, 3));
	free(block);
}

/* Already unlinked. */
static int open_scratch(const char *folder, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/tnr-test.XXXXXX", folder);
	fd = mkostemp(path, flags);
	if (fd < 0)
		FAIL("cannot create %s: %m", path);
	unlink(path);
	return fd;
}

static void *map_for_test(int flags, int fd)
{
	void *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

/* Content survives both the registration and its end, with no touch between. */
static void register_with_content(int flags)
{
	struct channel *channel = channel_open_first();
	uint8_t *bytes = map_for_test(flags | MAP_ANONYMOUS, -1);
	struct buffer buffer;

	pattern_fill(bytes, SIZE, 1);
	for (uint64_t seed = 1; seed <= 2; seed++) {
		CHECK(buffer_register(channel->context, &buffer, bytes, SIZE));
		CHECK(channel_sees_pattern(channel, bytes, SIZE, seed));
		gpu_writes(channel, bytes, SIZE, seed + 1);
		buffer_free(channel->context, &buffer);
		CHECK(pattern_holds(bytes, SIZE, seed + 1));
	}
}

static void register_file(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	int fd = open_scratch("/dev/shm", 0);
	static uint8_t copy[SIZE];
	struct buffer buffer;

	pattern_fill(copy, SIZE, 1);
	CHECK_EQUAL(pwrite(fd, copy, SIZE, 0), SIZE);
	CHECK(buffer_register(channel->context, &buffer,
			      map_for_test(MAP_SHARED, fd), SIZE));
	CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE, 1));

	gpu_writes(channel, buffer.bytes, SIZE, 2);
	CHECK_EQUAL(pread(fd, copy, SIZE, 0), SIZE);
	CHECK(pattern_holds(copy, SIZE, 2));

	pattern_fill(copy, SIZE, 3);
	CHECK_EQUAL(pwrite(fd, copy, SIZE, 0), SIZE);
	CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE, 3));
}

static void managed_stays_on_gpu(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer managed =
		buffer_alloc(channel->context, BUFFER_MANAGED, SIZE);

	take_turns(channel, managed.bytes, SIZE);
	gpu_writes(channel, managed.bytes, SIZE, 1);
	for (int i = 0; i < 10; i++) {
		channel_submit(channel);
		channel_finish(channel);
	}
	CHECK_EQUAL(buffer_presence(channel->context, &managed), 0);
	CHECK(pattern_holds(managed.bytes, SIZE, 1));
}

/* The kernel makes the first access to each page, in both directions. */
static void through_file(enum buffer_kind kind, int flags)
{
	int fd = open_scratch(getenv("TNR_SCRATCH") ?: "/var/tmp", flags);
	struct channel *channel = channel_open_first();
	struct buffer from = buffer_alloc(channel->context, kind, SIZE);
	struct buffer to = buffer_alloc(channel->context, kind, SIZE);

	for (uint64_t seed = 1; seed <= 3; seed++) {
		push_fill(channel, to.bytes, SIZE, ~seed);
		gpu_writes(channel, from.bytes, SIZE, seed);
		CHECK_EQUAL(pwrite(fd, from.bytes, SIZE, 0), SIZE);
		CHECK_EQUAL(pread(fd, to.bytes, SIZE, 0), SIZE);
		CHECK(channel_sees_pattern(channel, to.bytes, SIZE, seed));
	}
}

static void read_and_write(int kind)
{
	through_file(kind, 0);
}

static void direct_io(int kind)
{
	through_file(kind, O_DIRECT);
}

const struct test_case test_cases[] = {
	{ "kind-pinned", both_ways, BUFFER_PINNED },
	{ "kind-write-combined", both_ways, BUFFER_WRITE_COMBINED },
	{ "kind-cached", both_ways, BUFFER_CACHED },
	{ "kind-pool", both_ways, BUFFER_POOL },
	{ "kind-mapped-video", both_ways, BUFFER_MAPPED_VIDEO },
	{ "kind-heap", both_ways, BUFFER_HEAP },
	{ "kind-managed", both_ways, BUFFER_MANAGED },
	{ "old-values-pinned", restore_old_values, BUFFER_PINNED },
	{ "old-values-heap", restore_old_values, BUFFER_HEAP },
	{ "old-values-managed", restore_old_values, BUFFER_MANAGED },
	{ "register-unaligned", register_unaligned_heap, 0 },
	{ "register-private", register_with_content, MAP_PRIVATE },
	{ "register-shared", register_with_content, MAP_SHARED },
	{ "register-file", register_file, 0 },
	{ "managed-stays-on-gpu", managed_stays_on_gpu, 0 },
	{ "read-write-pinned", read_and_write, BUFFER_PINNED },
	{ "read-write-managed", read_and_write, BUFFER_MANAGED },
	{ "direct-io-pinned", direct_io, BUFFER_PINNED },
	{ "direct-io-managed", direct_io, BUFFER_MANAGED },
	{ 0 },
};
