/* SPDX-License-Identifier: MIT */
/* Invariant 1: nobody sees a write before the writes that happened before it. */
#include "tests/client/race.h"

enum {
	SEMAPHORE,
	SAME_PAGE_BEFORE,
	SAME_PAGE_AFTER,
	PAGE_BEFORE,
	PAGE_AFTER,
	WIDE_BEFORE,
	WIDE_AFTER,
	OLDER_BUFFER,
	NEWER_BUFFER,
	FLAG_PAGE_BELOW,
	FLAG_PAGE_ABOVE,
	FLAG_PAGE_AS_DATA,
	HEAP_DATA,
	HEAP_FLAG,
	HEAP_BEFORE,
	HEAP_AFTER,
	MANAGED_DATA,
	MANAGED_BOTH,
	AMID,
	HEAP_AMID,
	MANAGED_AMID,
	EDGES,
};

#define ONE_PAGE 31, 8, 128
#define SIX_PAGES 12, 8, 2040
/* Takes long to scan and to apply, and the flag is not alone in its page. */
#define WIDE 500, 8, 136

#define AROUND_FLAG 1000, 8, 16

static const struct race_layout layouts[] = {
	[SEMAPHORE] = { BUFFER_PINNED, SIX_PAGES, FLAG_OLDER_BUFFER,
			BUFFER_CACHED },
	[SAME_PAGE_BEFORE] = { BUFFER_PINNED, ONE_PAGE, FLAG_BEFORE, 0 },
	[SAME_PAGE_AFTER] = { BUFFER_PINNED, ONE_PAGE, FLAG_AFTER, 0 },
	[PAGE_BEFORE] = { BUFFER_PINNED, SIX_PAGES, FLAG_PAGE_BEFORE, 0 },
	[PAGE_AFTER] = { BUFFER_PINNED, SIX_PAGES, FLAG_PAGE_AFTER, 0 },
	[WIDE_BEFORE] = { BUFFER_PINNED, WIDE, FLAG_BEFORE, 0 },
	[WIDE_AFTER] = { BUFFER_PINNED, WIDE, FLAG_AFTER, 0 },
	[OLDER_BUFFER] = { BUFFER_PINNED, SIX_PAGES, FLAG_OLDER_BUFFER,
			   BUFFER_PINNED },
	[NEWER_BUFFER] = { BUFFER_PINNED, SIX_PAGES, FLAG_NEWER_BUFFER,
			   BUFFER_PINNED },
	[FLAG_PAGE_BELOW] = { BUFFER_CACHED, ONE_PAGE, FLAG_PAGE_BEFORE, 0 },
	[FLAG_PAGE_ABOVE] = { BUFFER_CACHED, ONE_PAGE, FLAG_PAGE_AFTER, 0 },
	[FLAG_PAGE_AS_DATA] = { BUFFER_CACHED, ONE_PAGE, FLAG_NEWER_BUFFER,
				BUFFER_PINNED },
	[HEAP_DATA] = { BUFFER_HEAP, SIX_PAGES, FLAG_NEWER_BUFFER,
			BUFFER_POOL },
	[HEAP_FLAG] = { BUFFER_PINNED, SIX_PAGES, FLAG_NEWER_BUFFER,
			BUFFER_HEAP },
	[HEAP_BEFORE] = { BUFFER_HEAP, WIDE, FLAG_PAGE_BEFORE, 0 },
	[HEAP_AFTER] = { BUFFER_HEAP, SIX_PAGES, FLAG_AFTER, 0 },
	[MANAGED_DATA] = { BUFFER_MANAGED, SIX_PAGES, FLAG_NEWER_BUFFER,
			   BUFFER_CACHED },
	[MANAGED_BOTH] = { BUFFER_MANAGED, ONE_PAGE, FLAG_PAGE_AFTER, 0 },
	[AMID] = { BUFFER_PINNED, AROUND_FLAG, FLAG_AMID, 0 },
	[HEAP_AMID] = { BUFFER_HEAP, AROUND_FLAG, FLAG_AMID, 0 },
	[MANAGED_AMID] = { BUFFER_MANAGED, AROUND_FLAG, FLAG_AMID, 0 },
	/* Data in a registration's last page, which stays in place, as the flag does. */
	[EDGES] = { BUFFER_HEAP, ONE_PAGE, FLAG_OLDER_BUFFER, BUFFER_HEAP },
};

static void gpu_to_cpu(int layout)
{
	race_gpu_to_cpu(race_prepare(&layouts[layout]), RACE_CHANGES);
}

static void cpu_to_gpu(int layout)
{
	race_cpu_to_gpu(race_prepare(&layouts[layout]), RACE_CHANGES);
}

static void mailbox(int layout)
{
	race_in_lockstep(race_prepare(&layouts[layout]), RACE_CHANGES);
}

/* As an event is recorded. The channel's own semaphore is its completion. */
static void timestamp_then_completion(int page)
{
	struct channel *channel = channel_open_first();
	struct stamped {
		uint64_t payload, time;
	} *slots = (void *)(channel->context->semaphores.bytes + page * PAGE);
	const uint64_t slot_count = PAGE / sizeof(*slots), in_flight = 4;
	uint64_t last_time = 0;

	for (uint64_t event = 1; event <= port_rounds(300); event++) {
		struct stamped *slot = &slots[event % slot_count];

		while (channel->submitted < event + in_flight) {
			uint64_t next = channel->submitted + 1;

			push_release(channel, &slots[next % slot_count], next,
				     SEMAPHORE_TIMESTAMP);
			channel_submit(channel);
		}
		channel_wait(channel, channel->completed, event);
		CHECK_EQUAL(load64(&slot->payload), event);
		CHECK_THAT(load64(&slot->time), >, last_time);
		last_time = slot->time;
	}
}

/* Launches follow each other so closely that some begin during a release. */
static void data_then_put(int kind)
{
	const size_t slots = port_size(512), stride = 136;
	struct channel *channel = channel_open_first();
	struct buffer from =
		buffer_alloc(channel->context, kind, slots * stride);
	struct buffer to =
		buffer_alloc(channel->context, BUFFER_PINNED, slots * 8);

	for (unsigned int lap = 0; lap < port_rounds(3); lap++) {
		for (size_t i = 0; i < slots; i++) {
			uint8_t *slot = from.bytes + i * 37 % slots * stride;

			push_copy(channel, to.bytes + i * 8, slot, 8);
			store64(slot, sim_pattern(lap, i));
			channel_submit(channel);
			if (lap % 2)
				case_dawdle(20);
			else
				case_nap();
		}
		channel_finish(channel);
		CHECK(pattern_holds(to.bytes, slots * 8, lap));
	}
}

/*
 * The first touch of a page fetches a new value. The pages that the CPU has
 * already must then be no older: element 0, which the GPU writes first in each
 * round, and the flag, which it wrote last in the round before.
 */
static void first_touch(int kind)
{
	const struct race_layout layout = {
		kind, 64, 8, 8 * PAGE, FLAG_NEWER_BUFFER, BUFFER_CACHED
	};
	struct race race = race_prepare(&layout);

	race_start_gpu_writer(&race, 50 * TNR_US);
	channel_wait(race.channel, race.flag, 1);
	for (unsigned int i = 1; i < race.count; i++) {
		/* Out of order, so that no page is read ahead. */
		const void *untouched =
			race.data + i * 37 % race.count * race.stride;
		uint64_t fetched_round;

		load64(race.data);
		load64(race.flag);
		fetched_round = load64(untouched) >> 32;
		if (i % 2)
			CHECK_THAT(load64(race.data) >> 32, >=, fetched_round);
		else
			CHECK_THAT(load64(race.flag) >> 32, >=,
				   fetched_round - 1);
	}
	race_stop_gpu_writer(&race);
}

const struct test_case test_cases[] = {
	{ "gpu-semaphore", gpu_to_cpu, SEMAPHORE },
	{ "gpu-same-page-before", gpu_to_cpu, SAME_PAGE_BEFORE },
	{ "gpu-same-page-after", gpu_to_cpu, SAME_PAGE_AFTER },
	{ "gpu-page-before", gpu_to_cpu, PAGE_BEFORE },
	{ "gpu-page-after", gpu_to_cpu, PAGE_AFTER },
	{ "gpu-wide-before", gpu_to_cpu, WIDE_BEFORE },
	{ "gpu-wide-after", gpu_to_cpu, WIDE_AFTER },
	{ "gpu-older-buffer", gpu_to_cpu, OLDER_BUFFER },
	{ "gpu-newer-buffer", gpu_to_cpu, NEWER_BUFFER },
	{ "gpu-flag-page-below", gpu_to_cpu, FLAG_PAGE_BELOW },
	{ "gpu-flag-page-above", gpu_to_cpu, FLAG_PAGE_ABOVE },
	{ "gpu-flag-page-as-data", gpu_to_cpu, FLAG_PAGE_AS_DATA },
	{ "gpu-heap-data", gpu_to_cpu, HEAP_DATA },
	{ "gpu-heap-flag", gpu_to_cpu, HEAP_FLAG },
	{ "gpu-heap-before", gpu_to_cpu, HEAP_BEFORE },
	{ "gpu-heap-after", gpu_to_cpu, HEAP_AFTER },
	{ "gpu-managed-data", gpu_to_cpu, MANAGED_DATA },
	{ "gpu-managed-both", gpu_to_cpu, MANAGED_BOTH },
	{ "gpu-amid", gpu_to_cpu, AMID },
	{ "gpu-heap-amid", gpu_to_cpu, HEAP_AMID },
	{ "gpu-managed-amid", gpu_to_cpu, MANAGED_AMID },
	{ "gpu-edges", gpu_to_cpu, EDGES },
	{ "timestamp-below", timestamp_then_completion, 3 },
	{ "timestamp-above", timestamp_then_completion, 0x37 },
	{ "cpu-semaphore", cpu_to_gpu, SEMAPHORE },
	{ "cpu-same-page-before", cpu_to_gpu, SAME_PAGE_BEFORE },
	{ "cpu-same-page-after", cpu_to_gpu, SAME_PAGE_AFTER },
	{ "cpu-page-before", cpu_to_gpu, PAGE_BEFORE },
	{ "cpu-page-after", cpu_to_gpu, PAGE_AFTER },
	{ "cpu-wide-before", cpu_to_gpu, WIDE_BEFORE },
	{ "cpu-wide-after", cpu_to_gpu, WIDE_AFTER },
	{ "cpu-older-buffer", cpu_to_gpu, OLDER_BUFFER },
	{ "cpu-newer-buffer", cpu_to_gpu, NEWER_BUFFER },
	{ "cpu-flag-page-below", cpu_to_gpu, FLAG_PAGE_BELOW },
	{ "cpu-flag-page-above", cpu_to_gpu, FLAG_PAGE_ABOVE },
	{ "cpu-flag-page-as-data", cpu_to_gpu, FLAG_PAGE_AS_DATA },
	{ "cpu-heap-data", cpu_to_gpu, HEAP_DATA },
	{ "cpu-heap-flag", cpu_to_gpu, HEAP_FLAG },
	{ "cpu-heap-before", cpu_to_gpu, HEAP_BEFORE },
	{ "cpu-heap-after", cpu_to_gpu, HEAP_AFTER },
	{ "cpu-managed-data", cpu_to_gpu, MANAGED_DATA },
	{ "cpu-managed-both", cpu_to_gpu, MANAGED_BOTH },
	{ "cpu-amid", cpu_to_gpu, AMID },
	{ "cpu-heap-amid", cpu_to_gpu, HEAP_AMID },
	{ "cpu-managed-amid", cpu_to_gpu, MANAGED_AMID },
	{ "cpu-edges", cpu_to_gpu, EDGES },
	{ "mailbox-amid", mailbox, AMID },
	{ "mailbox-managed", mailbox, MANAGED_AMID },
	{ "mailbox-semaphore", mailbox, SEMAPHORE },
	{ "mailbox-page-before", mailbox, PAGE_BEFORE },
	{ "mailbox-heap", mailbox, HEAP_BEFORE },
	{ "put-pinned", data_then_put, BUFFER_PINNED },
	{ "put-write-combined", data_then_put, BUFFER_WRITE_COMBINED },
	{ "put-heap", data_then_put, BUFFER_HEAP },
	{ "first-touch-pinned", first_touch, BUFFER_PINNED },
	{ "first-touch-cached", first_touch, BUFFER_CACHED },
	{ 0 },
};
