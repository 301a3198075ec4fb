/* SPDX-License-Identifier: MIT */
/* Invariant 5: memory is known by what it is, never by its address. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/client.h"

#define SIZE (4 * PAGE)
#define REUSES 20

static void *map_at(void *address, int flags, int fd)
{
	address = mmap(address, SIZE, PROT_READ | PROT_WRITE,
		       flags | (address ? MAP_FIXED : 0), fd, 0);
	CHECK(address != MAP_FAILED);
	return address;
}

static struct buffer alloc_again(struct context *context, enum buffer_kind kind,
				 void *address)
{
	struct buffer buffer;

	if (kind != BUFFER_REGISTERED)
		return buffer_alloc_at(context, kind, SIZE, address);
	address = map_at(address, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	CHECK(buffer_register(context, &buffer, address, SIZE));
	return buffer;
}

/*
 * Page 0 gets the same data each time, which an old twin would hide. Page 3 is
 * left dirty, which must not reach the next buffer.
 */
static void use_once(struct channel *channel, const struct buffer *buffer,
		     const struct buffer *copy, uint64_t seed)
{
	uint8_t *bytes = buffer->bytes;

	pattern_fill(bytes, PAGE, 0);
	pattern_fill(bytes + PAGE, PAGE, seed);
	push_fill(channel, bytes + 2 * PAGE, PAGE, ~seed);
	push_copy(channel, copy->bytes, bytes, SIZE);
	channel_finish(channel);

	CHECK(pattern_holds(copy->bytes, PAGE, 0));
	CHECK(pattern_holds(copy->bytes + PAGE, PAGE, seed));
	CHECK(pattern_holds(bytes + 2 * PAGE, PAGE, ~seed));
	CHECK_EQUAL(load64(copy->bytes + 3 * PAGE), 0);
	CHECK_EQUAL(load64(bytes + 3 * PAGE), 0);
	store64(bytes + 3 * PAGE, seed);
}

static void reuse_address(const enum buffer_kind *kinds, size_t count)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer copy = buffer_alloc(context, BUFFER_PINNED, SIZE);
	struct buffer buffer = { 0 };

	for (size_t i = 0; i < port_rounds(REUSES) + count; i++) {
		buffer = alloc_again(context, kinds[i % count], buffer.bytes);
		use_once(channel, &buffer, &copy, case_random());
		buffer_free(context, &buffer);
	}
}

static void reuse_by_one_kind(int variant)
{
	const enum buffer_kind kind = variant;

	reuse_address(&kind, 1);
}

static void reuse_by_all_kinds(int variant tnr_unused)
{
	static const enum buffer_kind kinds[] = {
		BUFFER_PINNED, BUFFER_MANAGED,	  BUFFER_WRITE_COMBINED,
		BUFFER_POOL,   BUFFER_REGISTERED, BUFFER_MAPPED_VIDEO,
	};

	reuse_address(kinds, ARRAY_SIZE(kinds));
}

/* All pages are alike, so whichever old twin one gets would hide its bytes. */
static void reuse_with_same_content(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, SIZE);
	struct buffer buffer = { 0 };

	for (unsigned int round = 0; round < port_rounds(3); round++) {
		uint8_t *bytes =
			map_at(buffer.bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);

		memset(bytes, 1, SIZE);
		CHECK(buffer_register(channel->context, &buffer, bytes, SIZE));
		push_copy(channel, copy.bytes, bytes, SIZE);
		channel_finish(channel);
		CHECK(!memchr(copy.bytes, 0, SIZE));
		buffer_free(channel->context, &buffer);
	}
}

struct shared_file {
	char path[64];
	int fd;
};

static struct shared_file create_shared_file(const char *name)
{
	struct shared_file file;

	snprintf(file.path, sizeof(file.path), "/dev/shm/%s.%x.%lx", name,
		 getpid(), tnr_now());
	file.fd = open(file.path, O_RDWR | O_CREAT | O_EXCL, 0600);
	CHECK(file.fd >= 0 && !ftruncate(file.fd, SIZE));
	return file;
}

static bool register_file(struct context *context, struct buffer *buffer,
			  const struct shared_file *file)
{
	return buffer_register(context, buffer,
			       map_at(NULL, MAP_SHARED, file->fd), SIZE);
}

static void register_for_a_while(int socket, void *file)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer;

	CHECK(register_file(channel->context, &buffer, file));
	peer_send(socket, 0);
	peer_receive(socket);
	push_fill(channel, buffer.bytes, SIZE, 1);
	channel_finish(channel);
	buffer_free(channel->context, &buffer);
	peer_send(socket, 0);
	peer_receive(socket);
}

static void second_process_fails(int variant tnr_unused)
{
	struct shared_file file = create_shared_file("tnr-test");
	struct peer peer = peer_start(register_for_a_while, &file);
	struct channel *channel = channel_open_first();
	struct buffer buffer;

	peer_receive(peer.socket);
	unlink(file.path);
	CHECK(!register_file(channel->context, &buffer, &file));

	peer_send(peer.socket, 0);
	peer_receive(peer.socket);
	CHECK(register_file(channel->context, &buffer, &file));
	CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE, 1));
	peer_send(peer.socket, 0);
	peer_join(&peer);
}

static void second_mapping_fails(int variant tnr_unused)
{
	struct shared_file file = create_shared_file("tnr-test");
	struct context *context = context_open();
	struct buffer first, second;

	unlink(file.path);
	CHECK(register_file(context, &first, &file));
	CHECK(!register_file(context, &second, &file));
}

static void register_inherited(int socket tnr_unused, void *bytes)
{
	struct context *context = context_open();
	struct buffer buffer;

	/* Where the child has no such mapping, that fails it just as well. */
	CHECK(!buffer_register(context, &buffer, bytes, SIZE));
}

static void forked_child_fails(int variant tnr_unused)
{
	struct buffer pinned =
		buffer_alloc(context_open(), BUFFER_PINNED, SIZE);
	struct peer child = peer_start(register_inherited, pinned.bytes);

	peer_join(&child);
}

/* Each side's GPU waits for the other's, through the file, as IPC events do. */
static void play_side(int socket, const struct shared_file *file, size_t side)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer;
	uint8_t *mine, *theirs;

	CHECK(register_file(channel->context, &buffer, file));
	peer_send(socket, 0);
	peer_receive(socket);
	unlink(file->path);

	mine = buffer.bytes + side * 16;
	theirs = buffer.bytes + !side * 16;
	for (uint64_t round = 1; round <= 10; round++) {
		push_acquire(channel, theirs, round - !side);
		push_release(channel, mine, round, 0);
		channel_finish(channel);
		CHECK_THAT(load64(theirs), >=, round - !side);
		CHECK_EQUAL(load64(mine), round);
	}
}

static void play_second_side(int socket, void *file)
{
	play_side(socket, file, 1);
}

static void event_file_is_shared(int variant tnr_unused)
{
	struct shared_file file = create_shared_file("cuda.shm");
	struct peer peer = peer_start(play_second_side, &file);

	play_side(peer.socket, &file, 0);
	peer_join(&peer);
}

const struct test_case test_cases[] = {
	{ "reuse-pinned", reuse_by_one_kind, BUFFER_PINNED },
	{ "reuse-registered", reuse_by_one_kind, BUFFER_REGISTERED },
	{ "reuse-cached", reuse_by_one_kind, BUFFER_CACHED },
	{ "reuse-managed", reuse_by_one_kind, BUFFER_MANAGED },
	{ "reuse-mixed", reuse_by_all_kinds, 0 },
	{ "reuse-same-content", reuse_with_same_content, 0 },
	{ "twice-by-two-processes", second_process_fails, 0 },
	{ "twice-by-two-mappings", second_mapping_fails, 0 },
	{ "twice-by-forked-child", forked_child_fails, 0 },
	{ "twice-as-event-file", event_file_is_shared, 0 },
	{ 0 },
};
