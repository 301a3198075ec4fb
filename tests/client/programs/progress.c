/* SPDX-License-Identifier: MIT */
/* Invariant 4: nothing starves. These cases fail by never ending. */
#include <pthread.h>

#include "tests/client/race.h"

/* In full, more than the sockets of a new connection hold. */
#define BULK_SIZE port_size(4 * MIB)

static struct race start_storm(enum buffer_kind kind)
{
	const struct race_layout layout = { kind, 400, 8, 8, FLAG_AFTER, 0 };
	struct race race = race_prepare(&layout);

	race_start_gpu_writer(&race, 0);
	channel_wait(race.channel, race.flag, 1);
	return race;
}

/* The CPU reads and writes a page that the GPU rewrites without pause. */
static void access_during_storm(int kind)
{
	struct race race = start_storm(kind);
	struct channel *other = channel_open(race.channel->context);
	uint8_t *own_word = race.flag + 8;

	for (uint64_t round = 1; round <= port_rounds(20); round++) {
		race_read(&race, 2);
		push_acquire(other, own_word, round);
		channel_submit(other);
		store64(own_word, round);
		channel_finish(other);
		context_free_memory(other->context);
	}
	race_stop_gpu_writer(&race);
}

/* One instruction needs two pages at once, and both keep changing. */
static void straddle_during_storm(int kind)
{
	const struct race_layout layout = { kind, 2, 8, PAGE, FLAG_AFTER, 0 };
	struct race race = race_prepare(&layout);
	uint8_t *second_page = (void *)ROUND_UP(address_of(race.data), PAGE);
	volatile struct __attribute__((packed)) {
		uint64_t value;
	} *straddling = (void *)(second_page - 4);

	race_start_gpu_writer(&race, 0);
	for (uint64_t round = 0; round < port_rounds(20); round++) {
		race_read(&race, 2);
		CHECK_EQUAL(straddling->value, round * 0x100000001);
		straddling->value += 0x100000001;
	}
	race_stop_gpu_writer(&race);
}

struct download {
	struct channel *channel;
	struct buffer buffer;
};

static void *download_once(void *argument)
{
	struct download *download = argument;
	const struct buffer *buffer = &download->buffer;
	uint64_t seed = download->channel->submitted;

	push_fill(download->channel, buffer->bytes, buffer->size, seed);
	channel_finish(download->channel);
	CHECK(pattern_holds(buffer->bytes, buffer->size, seed));
	return NULL;
}

/* The heap is always watched, so there both ends push without being asked. */
static void bulk_both_ways(int kind)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer up = buffer_alloc(context, kind, BULK_SIZE);
	struct download down = { channel_open(context),
				 buffer_alloc(context, kind, BULK_SIZE) };
	unsigned int rounds = port_rounds(2);

	for (uint64_t round = 1; round <= rounds; round++) {
		pthread_t thread;

		CHECK(!pthread_create(&thread, NULL, download_once, &down));
		pattern_fill(up.bytes, BULK_SIZE, round);
		channel_submit(channel);
		channel_finish(channel);
		pthread_join(thread, NULL);
	}
	push_copy(channel, down.buffer.bytes, up.bytes, BULK_SIZE);
	channel_finish(channel);
	CHECK(pattern_holds(down.buffer.bytes, BULK_SIZE, rounds));
}

struct filling {
	struct buffer buffer;
	uint64_t rounds;
	atomic_bool done;
};

static void *fill_again_and_again(void *argument)
{
	struct filling *filling = argument;

	for (uint64_t round = 1; round <= filling->rounds; round++)
		pattern_fill(filling->buffer.bytes, filling->buffer.size,
			     round);
	filling->done = true;
	return NULL;
}

/* As a data loader does: each launch needs a snapshot, and the writer goes on. */
static void launch_beside_writer(int kind)
{
	struct channel *channel = channel_open_first();
	struct filling filling = { buffer_alloc(channel->context, kind,
						BULK_SIZE),
				   port_rounds(4), false };
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, fill_again_and_again, &filling));
	while (!filling.done) {
		channel_submit(channel);
		channel_finish(channel);
	}
	pthread_join(thread, NULL);
	CHECK(channel_sees_pattern(channel, filling.buffer.bytes, BULK_SIZE,
				   filling.rounds));
}

const struct test_case test_cases[] = {
	{ "storm-pinned", access_during_storm, BUFFER_PINNED },
	{ "storm-cached", access_during_storm, BUFFER_CACHED },
	{ "storm-heap", access_during_storm, BUFFER_HEAP },
	{ "storm-managed", access_during_storm, BUFFER_MANAGED },
	{ "storm-across-pages", straddle_during_storm, BUFFER_PINNED },
	{ "bulk-pinned", bulk_both_ways, BUFFER_PINNED },
	{ "bulk-heap", bulk_both_ways, BUFFER_HEAP },
	{ "bulk-beside-launches", launch_beside_writer, BUFFER_PINNED },
	{ 0 },
};
