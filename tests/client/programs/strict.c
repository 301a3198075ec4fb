/* SPDX-License-Identifier: MIT */
/* Invariant 1 for the layouts of a mailbox that need TNR_STRICT_ORDER=1. */
#include <pthread.h>

#include "tests/client/race.h"

static const struct race_layout layouts[] = {
	{ BUFFER_PINNED, 500, 8, 136, FLAG_BEFORE, 0 },
	{ BUFFER_PINNED, 500, 8, 136, FLAG_OLDER_BUFFER, BUFFER_PINNED },
	{ BUFFER_HEAP, 500, 8, 136, FLAG_PAGE_BEFORE, 0 },
	{ BUFFER_PINNED, 4000, 8, 16, FLAG_AMID, 0 },
};

static void to_running_kernel(int layout)
{
	race_cpu_to_gpu(&layouts[layout]);
}

static atomic_bool done;

static void *keep_storing(void *bytes)
{
	for (uint64_t round = 0; !done; round++) {
		pattern_fill(bytes, PAGE, round);
		case_nap();
	}
	return NULL;
}

/* A pause must not name a channel that gpud is freeing. */
static void channels_come_and_go(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer buffer = buffer_alloc(context, BUFFER_PINNED, PAGE);
	struct buffer result = buffer_alloc(context, BUFFER_PINNED, PAGE);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, keep_storing, buffer.bytes));
	for (int i = 0; i < MAX_CHANNELS; i++) {
		struct channel *channel = channel_open(context);

		push_fill(channel, result.bytes, PAGE, i);
		channel_finish(channel);
		CHECK(pattern_holds(result.bytes, PAGE, i));
		CHECK_EQUAL(rm_free(context, context->group, channel->handle),
			    NV_OK);
	}
	done = true;
	pthread_join(thread, NULL);
}

static void on_every_gpu(int variant tnr_unused)
{
	for (unsigned int index = 0; index < count_gpus(); index++) {
		struct channel *channel = channel_open(context_open_on(index));
		struct buffer buffer =
			buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

		for (uint64_t seed = 1; seed <= 2; seed++) {
			pattern_fill(buffer.bytes, PAGE, seed);
			CHECK(channel_sees_pattern(channel, buffer.bytes, PAGE,
						   seed));
		}
	}
}

const struct test_case test_cases[] = {
	{ "flag-before-words", to_running_kernel, 0 },
	{ "flag-in-older-buffer", to_running_kernel, 1 },
	{ "flag-before-words-in-heap", to_running_kernel, 2 },
	{ "flag-amid-data", to_running_kernel, 3 },
	{ "channels-come-and-go", channels_come_and_go, 0 },
	{ "every-gpu", on_every_gpu, 0 },
	{ 0 },
};
