// SPDX-License-Identifier: MIT
/* Channels that are made in unusual ways, and the GPU's clock. */
#include "tests/client/client.h"

#include <x86intrin.h>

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

#define TIME_OF_DAY NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_OSTIME
#define TSC NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_TSC
#define RAW NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_PLATFORM_API
#define FIRMWARE 0x14

static uint64_t cpu_time(int clock)
{
	if (clock == TIME_OF_DAY)
		return tnr_time_by(CLOCK_REALTIME) / TNR_US;
	return clock == TSC ? __rdtsc() : tnr_time_by(CLOCK_MONOTONIC_RAW);
}

static struct nv_time_pairs ask_pairs(struct context *context, int clock,
				      int count)
{
	struct nv_time_pairs times = { .clock = clock, .count = count };

	CHECK_EQUAL(
		rm_control(
			context, context->subdevice,
			NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO,
			&times, sizeof(times)),
		NV_OK);
	return times;
}

/* As on a local GPU, the CPU's times are of this machine, and of the call. */
static void time_pairs(int clock)
{
	struct context *context = context_open();

	for (int asked = 1; asked < 16; asked++) {
		const int count = clock == RAW ? 1 : asked;
		uint64_t last = cpu_time(clock);
		const struct nv_time_pairs times =
			ask_pairs(context, clock, asked);

		for (int i = 0; i < count; last = times.pairs[i++].cpu)
			CHECK_THAT(times.pairs[i].cpu, >=, last);
		CHECK_THAT(last, <=, cpu_time(clock));
		CHECK_EQUAL(times.pairs[count].cpu, 0);
	}
	CHECK_EQUAL(ask_pairs(context, FIRMWARE, 1).pairs[0].cpu, 1);
}

const struct test_case test_cases[] = {
	{ "without-token", without_token, 0 },
	{ "userd-in-registered-memory", userd_in_registered_memory, 0 },
	{ "clock-read-often", clock_advances, 0 },
	{ "clock-read-at-rest", clock_advances, 30 },
	{ "clock-beside-time-of-day", time_pairs, TIME_OF_DAY },
	{ "clock-beside-tsc", time_pairs, TSC },
	{ "clock-beside-raw-time", time_pairs, RAW },
	{ 0 },
};
