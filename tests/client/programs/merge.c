/* SPDX-License-Identifier: MIT */
/* Invariant 2: merging is exact to the byte, tears no word, and settles. */
#include <sched.h>

#include "tests/client/race.h"

#define SIZE (2 * PAGE)

static void read_gpu_view(struct channel *channel, const struct buffer *buffer,
			  const struct buffer *copy)
{
	push_copy(channel, copy->bytes, buffer->bytes, buffer->size);
	channel_finish(channel);
}

/*
 * Both sides count, each in its own bytes. A byte that is once overwritten with
 * an older value stays behind for good.
 */
static void alternate_bytes(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, SIZE);
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, SIZE);
	const struct sim_launch add = { .kernel = SIM_KERNEL_ADD,
					.data = address_of(buffer.bytes),
					.count = SIZE / 2,
					.width = 1,
					.stride = 2,
					.value = 1 };
	volatile uint8_t *bytes = buffer.bytes;
	uint8_t counts[2] = { 0 };

	for (unsigned int round = 0; round < port_rounds(20); round++) {
		for (int i = 0; i < 3; i++, counts[0]++)
			push_launch(channel, &add);
		channel_submit(channel);
		do {
			for (size_t at = 1; at < SIZE; at += 2)
				bytes[at]++;
			counts[1]++;
			sched_yield();
		} while (!channel_is_idle(channel));

		for (size_t at = 0; at < SIZE; at++)
			CHECK_EQUAL(bytes[at], counts[at % 2]);
	}
	read_gpu_view(channel, &buffer, &copy);
	for (size_t at = 0; at < SIZE; at++)
		CHECK_EQUAL(copy.bytes[at], counts[at % 2]);
}

/* A write that is on its way may need one more exchange to settle. */
static void check_views_agree(struct channel *channel,
			      const struct buffer *buffer,
			      const struct buffer *copy)
{
	for (int tries = 0; tries < 5; tries++) {
		read_gpu_view(channel, buffer, copy);
		if (!memcmp(buffer->bytes, copy->bytes, buffer->size))
			return;
	}
	for (size_t at = 0; at < buffer->size; at++)
		if (buffer->bytes[at] != copy->bytes[at])
			FAIL("byte %zu stays %#x for the CPU and %#x for the GPU",
			     at, buffer->bytes[at], copy->bytes[at]);
}

/*
 * The CPU writes one byte after another for as long as the kernel is under way,
 * so that some of its writes meet the kernel's on the wire.
 */
static void crossing_writes(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, PAGE);
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);
	volatile uint8_t *bytes = buffer.bytes;
	uint8_t by_gpu[PAGE];

	for (unsigned int round = 0; round < port_rounds(40); round++) {
		uint64_t seed = case_random();
		size_t written = 0;

		pattern_fill(by_gpu, PAGE, seed);
		push_fill(channel, buffer.bytes, PAGE, seed);
		channel_submit(channel);
		for (; written < PAGE && !channel_is_idle(channel); written++) {
			bytes[written] = ~by_gpu[written];
			case_dawdle(4);
			if (written % 16 == 15)
				sched_yield();
		}

		check_views_agree(channel, &buffer, &copy);
		for (size_t at = 0; at < PAGE; at++)
			CHECK(bytes[at] == by_gpu[at] ||
			      (at < written &&
			       (bytes[at] ^ by_gpu[at]) == 0xff));
	}
}

enum {
	WORDS,
	LONG_WORDS,
	HEAP_WORDS,
	HEAP_LONG_WORDS
};

/*
 * Pinned in place, the heap is read and written while the CPU can see it. To
 * such a reader, and to the GPU, a flag comes last only from a line of its own.
 */
static const struct race_layout layouts[] = {
	[WORDS] = { BUFFER_PINNED, 250, 4, 12, FLAG_AFTER, 0 },
	[LONG_WORDS] = { BUFFER_PINNED, 250, 8, 8, FLAG_AFTER, 0 },
	[HEAP_WORDS] = { BUFFER_HEAP, 250, 4, 4, FLAG_LINE_AFTER, 0 },
	[HEAP_LONG_WORDS] = { BUFFER_HEAP, 250, 8, 8, FLAG_LINE_AFTER, 0 },
};

static void gpu_stores(int layout)
{
	race_gpu_to_cpu(race_prepare(&layouts[layout]), RACE_CHANGES);
}

static void cpu_stores(int index)
{
	struct race_layout layout = layouts[index];

	layout.place = FLAG_LINE_AFTER;
	race_cpu_to_gpu(race_prepare(&layout), RACE_CHANGES);
}

const struct test_case test_cases[] = {
	{ "alternate-pinned", alternate_bytes, BUFFER_PINNED },
	{ "alternate-cached", alternate_bytes, BUFFER_CACHED },
	{ "alternate-heap", alternate_bytes, BUFFER_HEAP },
	{ "alternate-managed", alternate_bytes, BUFFER_MANAGED },
	{ "untorn-gpu-4", gpu_stores, WORDS },
	{ "untorn-gpu-8", gpu_stores, LONG_WORDS },
	{ "untorn-gpu-heap-4", gpu_stores, HEAP_WORDS },
	{ "untorn-gpu-heap-8", gpu_stores, HEAP_LONG_WORDS },
	{ "untorn-cpu-4", cpu_stores, WORDS },
	{ "untorn-cpu-8", cpu_stores, LONG_WORDS },
	{ "untorn-cpu-heap-4", cpu_stores, HEAP_WORDS },
	{ "untorn-cpu-heap-8", cpu_stores, HEAP_LONG_WORDS },
	{ "crossing-pinned", crossing_writes, BUFFER_PINNED },
	{ "crossing-cached", crossing_writes, BUFFER_CACHED },
	{ "crossing-heap", crossing_writes, BUFFER_HEAP },
	{ 0 },
};
