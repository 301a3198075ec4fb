// SPDX-License-Identifier: MIT
/* Cases for one kind of GPU host each, which tests/ports/machines.sh sets up. */
#include "tests/client/client.h"
#include "uapi/tnr_wire.h"

/* Several times the longest pause between two questions about GPGet. */
#define QUIET_MS 300
#define TRIES 20
#define GPUS 8

/* What gpud gets from one question about its usage to the next. */
static uint64_t traffic(const struct context *context, unsigned int pause_ms)
{
	uint64_t before = context_usage(context).bytes_received;

	case_sleep(pause_ms);
	return context_usage(context).bytes_received - before;
}

/* The ring looks half full for ever to whoever waits for GPGet to move. */
static void quiet_after_launches(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	const uint64_t ping = sizeof(struct tnr_frame);
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t bytes = traffic(channel->context, 0);

		least = tnr_min(least, bytes);
	}
	for (int i = 0; i < RING_ENTRIES / 2; i++)
		channel_submit(channel);
	channel_finish(channel);
	for (int i = 0; i < TRIES; i++)
		if (traffic(channel->context, QUIET_MS) <= least + ping)
			return;
	FAIL("an idle process keeps sending");
}

/* Each GPU waits for the next, through one process's pinned memory. */
static void chain_gpus(int variant tnr_unused)
{
	struct channel *channels[GPUS];
	struct buffer turn, data;

	CHECK_EQUAL(count_gpus(), GPUS);
	for (int i = 0; i < GPUS; i++)
		channels[i] = channel_open(context_open_on(i));
	turn = buffer_alloc(channels[0]->context, BUFFER_PINNED, PAGE);
	data = buffer_alloc(channels[0]->context, BUFFER_PINNED,
			    (GPUS + 1) * PAGE);

	for (int i = 0; i < GPUS; i++) {
		push_acquire(channels[i], turn.bytes, GPUS - i);
		push_copy(channels[i], data.bytes + i * PAGE,
			  data.bytes + (i + 1) * PAGE, PAGE);
		push_release(channels[i], turn.bytes, GPUS - i + 1, 0);
		channel_submit(channels[i]);
	}
	/* All are at work, so all must pause for these stores. */
	pattern_fill(data.bytes + GPUS * PAGE, PAGE, 1);
	store64(turn.bytes, 1);
	channel_finish(channels[0]);
	CHECK(pattern_holds(data.bytes, PAGE, 1));
}

const struct test_case test_cases[] = {
	{ "quiet-after-launches", quiet_after_launches, 0 },
	{ "eight-gpus", chain_gpus, 0 },
	{ 0 },
};
