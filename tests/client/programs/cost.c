/* SPDX-License-Identifier: MIT */
/* Invariant 3: cost follows what is touched, not what is pinned. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/client/client.h"

/* Nearly all of it is never touched, so a small guest can afford it. */
#define IDLE_SIZE (256 * MIB)
#define USED_SIZE (2 * MIB)

static void launch_a_few(struct channel *channel)
{
	for (unsigned int i = 0; i < port_rounds(20); i++) {
		channel_submit(channel);
		channel_finish(channel);
	}
}

static size_t pages_present_here(const struct buffer *buffer)
{
	unsigned char *present = tnr_zalloc(buffer->size / PAGE);
	size_t count = 0;

	CHECK(!mincore(buffer->bytes, buffer->size, present));
	for (size_t i = 0; i < buffer->size / PAGE; i++)
		count += present[i] & 1;
	free(present);
	return count;
}

static void idle_stays_untouched(int kind)
{
	/* Leaves room for huge pages and for reading ahead. */
	const size_t few = IDLE_SIZE / PAGE / 16;
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	uint64_t faults = context_usage(context).page_faults;
	struct buffer idle = buffer_alloc(context, kind, IDLE_SIZE);
	uint8_t *middle = idle.bytes + IDLE_SIZE / 2;

	pattern_fill(idle.bytes, PAGE, 1);
	push_copy(channel, middle, idle.bytes, PAGE);
	launch_a_few(channel);
	CHECK(pattern_holds(middle, PAGE, 1));
	launch_a_few(channel);

	CHECK_THAT(pages_present_here(&idle), <, few);
	CHECK_THAT(buffer_presence(context, &idle), <, few);
	/* Twins of idle pages would show here. */
	CHECK_THAT(context_usage(context).page_faults - faults, <, few);
}

/* Returns the bytes that travel to the client when the GPU rewrites @buffer. */
static uint64_t cost_of_rewrite(struct channel *channel,
				const struct buffer *buffer, uint64_t seed)
{
	uint64_t before = context_usage(channel->context).bytes_sent;

	push_fill(channel, buffer->bytes, buffer->size, seed);
	channel_finish(channel);
	return context_usage(channel->context).bytes_sent - before;
}

static void unread_does_not_travel(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, USED_SIZE);
	uint64_t before;

	CHECK_THAT(cost_of_rewrite(channel, &buffer, 1), <, USED_SIZE / 8);

	/* And the count can be trusted. */
	before = context_usage(channel->context).bytes_sent;
	CHECK(pattern_holds(buffer.bytes, USED_SIZE, 1));
	CHECK_THAT(context_usage(channel->context).bytes_sent - before, >,
		   USED_SIZE / 2);
}

/* Watching is a lease. Each try leaves it twice as long to end. */
static void lease_ends(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, USED_SIZE);

	push_fill(channel, buffer.bytes, buffer.size, 1);
	channel_finish(channel);
	for (unsigned int try = 1; try <= 5; try++) {
		CHECK(pattern_holds(buffer.bytes, USED_SIZE, try));
		case_sleep(200 << try);
		launch_a_few(channel);
		if (cost_of_rewrite(channel, &buffer, try + 1) < USED_SIZE / 8)
			return;
	}
	FAIL("pages that were read once are still being sent");
}

static void unchanged_does_not_travel(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, USED_SIZE);
	struct sim_usage before, after;

	pattern_fill(buffer.bytes, USED_SIZE, 1);
	launch_a_few(channel);

	before = context_usage(channel->context);
	CHECK(pattern_holds(buffer.bytes, USED_SIZE, 1));
	launch_a_few(channel);
	after = context_usage(channel->context);
	CHECK_THAT(after.bytes_sent - before.bytes_sent, <, USED_SIZE / 8);
	CHECK_THAT(after.bytes_received - before.bytes_received, <,
		   USED_SIZE / 8);
}

/* Neither host compares it, keeps a twin of it, or is sent it again. */
static void idle_registered(int variant tnr_unused)
{
	const size_t size = port_size(64 * MIB), few = size / PAGE / 4;
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer idle = buffer_alloc(context, BUFFER_HEAP, size);
	uint64_t faults = context_usage(context).page_faults;

	launch_a_few(channel);
	CHECK_THAT(buffer_presence(context, &idle), <, tnr_max(few, 1100));
	CHECK_THAT(context_usage(context).page_faults - faults, <, few);
}

const struct test_case test_cases[] = {
	{ "idle-pinned", idle_stays_untouched, BUFFER_PINNED },
	{ "idle-cached", idle_stays_untouched, BUFFER_CACHED },
	{ "idle-managed", idle_stays_untouched, BUFFER_MANAGED },
	{ "idle-heap", idle_registered, 0 },
	{ "unread-heap", unread_does_not_travel, BUFFER_HEAP },
	{ "unread-pinned", unread_does_not_travel, BUFFER_PINNED },
	{ "unread-managed", unread_does_not_travel, BUFFER_MANAGED },
	{ "lease-ends", lease_ends, BUFFER_PINNED },
	{ "unchanged-pinned", unchanged_does_not_travel, BUFFER_PINNED },
	{ "unchanged-heap", unchanged_does_not_travel, BUFFER_HEAP },
	{ 0 },
};
