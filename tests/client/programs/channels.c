// SPDX-License-Identifier: MIT
/* Channels that are made in unusual ways, and the clock in the doorbell's page. */
#include "tests/client/client.h"

static void without_token(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer buffer = buffer_alloc(context, BUFFER_PINNED, PAGE);
	struct channel *channel;

	context->skips_tokens = true;
	channel = channel_open(context);
	push_fill(channel, buffer.bytes, PAGE, 1);
	channel_finish(channel);
	CHECK(pattern_holds(buffer.bytes, PAGE, 1));
}

/* Its launches could never be seen. */
static void userd_in_registered_memory(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer userd = buffer_alloc(context, BUFFER_PINNED, PAGE);
	struct nv_channel_params params = {
		.ring_address = address_of(context->rings.bytes),
		.ring_entries = RING_ENTRIES,
		.userd_memory = { userd.handle },
	};
	uint32_t handle;

	CHECK_EQUAL(rm_try_alloc(context, context->ctl, context->group,
				 CLASS_CHANNEL, &params, sizeof(params),
				 &handle),
		    NV_ERR_NOT_SUPPORTED);
}

static uint64_t read_clock(const struct context *context)
{
	return load64((void *)(context->registers + NV_USERMODE_TIME_LOW / 4));
}

static uint64_t gpu_timestamp(struct channel *channel)
{
	uint64_t *slot = (void *)channel->context->semaphores.bytes;

	push_release(channel, slot, channel->submitted + 1,
		     SEMAPHORE_TIMESTAMP);
	channel_finish(channel);
	return slot[1];
}

/* It is the GPU's own clock, it never goes back, and it runs on at rest. */
static void clock_advances(int pause_ms)
{
	/* Far more than any delay here, and far less than the two clocks differ. */
	const uint64_t slack = 60 * TNR_SECOND;
	struct channel *channel = channel_open_first();
	uint64_t stamp = gpu_timestamp(channel),
		 last = read_clock(channel->context);

	CHECK_THAT(last, >, stamp - slack);
	CHECK_THAT(last, <, stamp + slack);
	for (int changes = 0; changes < 10;) {
		uint64_t now;

		case_sleep(pause_ms);
		now = read_clock(channel->context);
		CHECK_THAT(now, >=, last);
		changes += now != last;
		last = now;
	}
}

const struct test_case test_cases[] = {
	{ "without-token", without_token, 0 },
	{ "userd-in-registered-memory", userd_in_registered_memory, 0 },
	{ "clock-read-often", clock_advances, 0 },
	{ "clock-read-at-rest", clock_advances, 30 },
	{ 0 },
};
