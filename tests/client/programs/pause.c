// SPDX-License-Identifier: MIT
/* The GPU stands still while the CPU's stores land, and only if it must. */
#include <pthread.h>

#include "tests/client/race.h"

static void push_sleep(struct channel *channel, uint64_t time)
{
	push_launch(channel, &(struct sim_launch){ .kernel = SIM_KERNEL_SLEEP,
						   .value = time });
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

		push_sleep(channel, TNR_MS);
		push_fill(channel, result.bytes, PAGE, i);
		channel_finish(channel);
		CHECK(pattern_holds(result.bytes, PAGE, i));
		CHECK_EQUAL(rm_free(context, context->group, channel->handle),
			    NV_OK);
	}
	done = true;
	pthread_join(thread, NULL);
}

/* Until @gate is not 0. */
static void hold_at(struct channel *channel, void *gate)
{
	push_acquire(channel, gate, 1);
	channel_submit(channel);
}

static void on_every_gpu(int variant tnr_unused)
{
	struct channel *channels[2];
	struct buffer buffers[2];

	CHECK_THAT(count_gpus(), >=, ARRAY_SIZE(channels));
	for (size_t i = 0; i < ARRAY_SIZE(channels); i++) {
		channels[i] = channel_open(context_open_on(i));
		buffers[i] = buffer_alloc(channels[i]->context, BUFFER_PINNED,
					  2 * PAGE);
		hold_at(channels[i], buffers[i].bytes + PAGE);
	}
	/* A call sends the launches, which the fill could otherwise precede. */
	context_usage(channels[0]->context);
	pattern_fill(buffers[0].bytes, PAGE, 0);
	CHECK_THAT(context_usage(channels[0]->context).pauses, >=,
		   ARRAY_SIZE(channels));

	pattern_fill(buffers[1].bytes, PAGE, 1);
	for (size_t i = 0; i < ARRAY_SIZE(channels); i++) {
		store64(buffers[i].bytes + PAGE, 1);
		CHECK(channel_sees_pattern(channels[i], buffers[i].bytes, PAGE,
					   i));
	}
}

static void never_while_idle(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context, kind, 256 * KIB);

	for (uint64_t seed = 1; seed <= 5; seed++) {
		pattern_fill(buffer.bytes, buffer.size, seed);
		CHECK(channel_sees_pattern(channel, buffer.bytes, buffer.size,
					   seed));
	}
	CHECK_EQUAL(context_usage(channel->context).pauses, 0);
}

/* In memory that has no turns. */
static void never_for_one_store(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(channel->context,
					    tnr_env_is("TNR_OVERLAP", "1") ?
						    BUFFER_PINNED :
						    BUFFER_MAPPED_VIDEO,
					    PAGE);
	struct buffer unreachable = buffer_alloc_notifier(channel->context);

	for (uint64_t round = 1; round <= 20; round++) {
		push_acquire(channel, buffer.bytes, round);
		channel_submit(channel);
		case_sleep(1);
		store64(unreachable.bytes, round);
		/* A call sends that store in a batch of its own. */
		context_usage(channel->context);
		store64(buffer.bytes, round);
		channel_finish(channel);
	}
	CHECK_EQUAL(context_usage(channel->context).pauses, 0);
}

/* A last store that does not wait for the work proves nothing about it. */
static void without_a_fence(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

	channel->release_flags = 0;
	channel_submit(channel);
	channel_finish(channel);
	pattern_fill(buffer.bytes, PAGE, 1);
	CHECK_THAT(context_usage(channel->context).pauses, >, 0);
}

static void while_drawing(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, 2 * PAGE);

	rm_alloc(channel->context, channel->handle, CLASS_3D, NULL, 0);
	hold_at(channel, buffer.bytes + PAGE);
	context_usage(channel->context);
	pattern_fill(buffer.bytes, PAGE, 1);
	store64(buffer.bytes + PAGE, 1);
	CHECK(channel_sees_pattern(channel, buffer.bytes, PAGE, 1));
	CHECK_THAT(context_usage(channel->context).pauses, >, 0);
}

/* gpud follows the word only if it lies among the driver's counters. */
static uint32_t *grid_end(struct context *context, bool tracked)
{
	return (void *)(tracked ? context->counters.bytes + 14 * PAGE :
				  buffer_alloc(context, BUFFER_PINNED, PAGE)
					  .bytes);
}

static void await_grid(struct channel *channel, uint32_t *end, uint32_t number)
{
	channel_wait(channel, end, 4 * number + 2);
}

/* The channel's counter says "done" long before this kernel is. */
static void grid_outlasts_fence(int tracked)
{
	const uint64_t adds = port_rounds(2000), repeats = 200;
	struct channel *channel = channel_open_first();
	uint32_t *end = grid_end(channel->context, tracked);
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_MANAGED, PAGE);

	channel_launch_grid(
		channel,
		&(struct sim_launch){ .kernel = SIM_KERNEL_ADD,
				      .data = address_of(buffer.bytes),
				      .count = adds * repeats,
				      .width = 8,
				      .value = 1 },
		end, 1);
	channel_finish(channel);
	for (uint64_t i = 0; i < adds; i++) {
		__atomic_add_fetch((uint64_t *)buffer.bytes, 1,
				   __ATOMIC_RELAXED);
		if (case_random() % 8 == 0)
			case_nap();
	}
	await_grid(channel, end, 1);
	CHECK_EQUAL(load64(buffer.bytes), adds + adds * repeats);
}

/* With no word to follow, the second pause shows that no more are needed. */
static void after_a_grid(int tracked)
{
	const struct sim_launch sleep = { .kernel = SIM_KERNEL_SLEEP,
					  .value = TNR_MS };
	struct channel *channel = channel_open_first();
	uint32_t *end = grid_end(channel->context, tracked);
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);
	uint64_t pauses = 0;

	channel_launch_grid(channel, &sleep, end, 1);
	await_grid(channel, end, 1);
	channel_finish(channel);
	for (uint64_t seed = 1; seed <= 10; seed++) {
		pattern_fill(buffer.bytes, PAGE, seed);
		pauses = context_usage(channel->context).pauses;
	}
	CHECK_EQUAL(pauses, tracked && case_has_hints() ? 0 : 2);
	CHECK(channel_sees_pattern(channel, buffer.bytes, PAGE, 10));
}

static void disable(const struct channel *channel, bool disabled)
{
	struct nv_disable_channels list = {
		.disable = disabled,
		.count = 1,
		.clients = { channel->context->client },
		.channels = { channel->handle }
	};

	CHECK_EQUAL(rm_control(channel->context, channel->context->subdevice,
			       NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, &list,
			       sizeof(list)),
		    NV_OK);
}

static void application_disables(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

	hold_at(channel, buffer.bytes);
	disable(channel, true);
	memset(buffer.bytes, 1, PAGE);
	context_usage(channel->context);
	case_sleep(50);
	CHECK(!channel_is_idle(channel));
	disable(channel, false);
	channel_finish(channel);
}

/* The GPU adds with a load and a store, between which the CPU must not come. */
static void managed_atomics(int one_kernel)
{
	const uint64_t adds = port_rounds(2000), repeats = one_kernel ? 200 : 1;
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_MANAGED, PAGE);
	struct sim_launch add = { .kernel = SIM_KERNEL_ADD,
				  .data = address_of(buffer.bytes),
				  .count = one_kernel ? adds * repeats : 1,
				  .width = 8,
				  .value = 1 };

	for (uint64_t i = 0; i < adds; i++) {
		if (!i || !one_kernel) {
			push_launch(channel, &add);
			channel_submit(channel);
		}
		__atomic_add_fetch((uint64_t *)buffer.bytes, 1,
				   __ATOMIC_RELAXED);
		if (case_random() % 8 == 0)
			case_nap();
	}
	channel_finish(channel);
	CHECK_EQUAL(load64(buffer.bytes), adds + adds * repeats);
}

static void *keep_launching(void *channel)
{
	while (!done) {
		push_sleep(channel, 100 * TNR_US);
		channel_submit(channel);
		case_nap();
	}
	return NULL;
}

static void *keep_adding(void *word)
{
	while (!done)
		__atomic_add_fetch((uint64_t *)word, 1, __ATOMIC_RELAXED);
	return NULL;
}

/* Each side gets its turns, however greedy the other. */
static void neither_starves(int greedy_cpu)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_MANAGED, 8 * PAGE);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL,
			      greedy_cpu ? keep_adding : keep_launching,
			      greedy_cpu ? (void *)buffer.bytes : channel));
	for (uint64_t seed = 1; seed <= port_rounds(20); seed++) {
		uint8_t *page = buffer.bytes + (1 + seed % 7) * PAGE;

		if (greedy_cpu) {
			push_fill(channel, page, PAGE, seed);
			channel_finish(channel);
		} else {
			pattern_fill(page, PAGE, seed);
			case_sleep(2);
		}
		CHECK(pattern_holds(page, PAGE, seed));
	}
	done = true;
	pthread_join(thread, NULL);
}

/* An edge of a registration holds a word that never rests, and a message. */
static void restless_neighbour(int variant tnr_unused)
{
	static const struct race_layout layout = {
		BUFFER_HEAP, 16, 8, 128, FLAG_OLDER_BUFFER, BUFFER_HEAP
	};
	struct race race = race_prepare(&layout);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, keep_adding, race.data - 8));
	race_cpu_to_gpu(race, port_rounds(30));
	done = true;
	pthread_join(thread, NULL);
}

const struct test_case test_cases[] = {
	{ "channels-come-and-go", channels_come_and_go, 0 },
	{ "every-gpu", on_every_gpu, 0 },
	{ "application-disables", application_disables, 0 },
	{ "without-a-fence", without_a_fence, 0 },
	{ "while-drawing", while_drawing, 0 },
	{ "grid-tracked", grid_outlasts_fence, true },
	{ "grid-untracked", grid_outlasts_fence, false },
	{ "after-grid-tracked", after_a_grid, true },
	{ "after-grid-untracked", after_a_grid, false },
	{ "never-while-idle-pinned", never_while_idle, BUFFER_PINNED },
	{ "never-while-idle-heap", never_while_idle, BUFFER_HEAP },
	{ "never-while-idle-managed", never_while_idle, BUFFER_MANAGED },
	{ "never-for-one-store", never_for_one_store, 0 },
	{ "managed-atomics-launches", managed_atomics, false },
	{ "managed-atomics-kernel", managed_atomics, true },
	{ "greedy-cpu", neither_starves, true },
	{ "greedy-gpu", neither_starves, false },
	{ "restless-neighbour", restless_neighbour, 0 },
	{ 0 },
};
