/* SPDX-License-Identifier: MIT */
/* Work on channels: copies, rings that wrap, waits, events and errors. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/client/client.h"

static void open_context(int variant tnr_unused)
{
	context_open();
}

static void empty_launch(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	for (int i = 0; i < 3; i++) {
		push_launch(channel,
			    &(struct sim_launch){ .kernel = SIM_KERNEL_EMPTY });
		channel_finish(channel);
	}
}

static void copy_there_and_back(struct channel *channel, size_t size,
				unsigned int rounds, uint64_t seed)
{
	struct context *context = channel->context;
	struct buffer up = buffer_alloc(context, BUFFER_PINNED, size);
	struct buffer video = buffer_alloc(context, BUFFER_VIDEO, size);
	struct buffer down = buffer_alloc(context, BUFFER_PINNED, size);

	for (unsigned int round = 0; round < rounds; round++) {
		pattern_fill(up.bytes, size, seed + round);
		push_copy(channel, video.bytes, up.bytes, size);
		push_copy(channel, down.bytes, video.bytes, size);
		channel_finish(channel);
		CHECK(pattern_holds(down.bytes, size, seed + round));
	}
	buffer_free(context, &down);
	buffer_free(context, &video);
	buffer_free(context, &up);
}

static void copy(int size)
{
	copy_there_and_back(channel_open_first(), tnr_max(port_size(size), 8),
			    port_rounds(3), case_random());
}

/* Most of each submission is as in the last, which may be longer or shorter. */
static void long_commands(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer words =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);
	uint64_t expected[100] = { 0 };

	for (unsigned int round = port_rounds(40); round; round--) {
		size_t count = 1 + case_random() % ARRAY_SIZE(expected);

		expected[case_random() % count] = case_random();
		for (size_t i = 0; i < count; i++)
			push_release(channel, words.bytes + 8 * i, expected[i],
				     0);
		channel_finish(channel);
		CHECK(!memcmp(words.bytes, expected, sizeof(expected)));
	}
}

static void copy_on_every_gpu(int variant tnr_unused)
{
	for (unsigned int index = 0; index < count_gpus(); index++)
		copy_there_and_back(channel_open(context_open_on(index)), PAGE,
				    2, case_random());
}

static void push_add(struct channel *channel, void *counter, uint64_t amount)
{
	push_launch(channel, &(struct sim_launch){ .kernel = SIM_KERNEL_ADD,
						   .data = address_of(counter),
						   .count = 1,
						   .width = 8,
						   .value = amount });
}

/* The sum shows a launch that ran twice, never, or with old arguments. */
static void wrap_ring(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer sum = buffer_alloc(channel->context, BUFFER_PINNED, PAGE);
	uint64_t expected = 0;

	for (int i = 0; i < 5000; i++) {
		uint32_t amount = case_random();

		push_add(channel, sum.bytes, amount);
		channel_submit(channel);
		expected += amount;
	}
	channel_finish(channel);
	CHECK_EQUAL(load64(sum.bytes), expected);
}

/* GPPut comes back to nearly where it was, while the GPU takes no entry. */
static void fill_ring(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer gate =
		buffer_alloc(channel->context, BUFFER_CACHED, PAGE);

	for (uint64_t lap = 1; lap <= 3; lap++) {
		push_acquire(channel, gate.bytes, lap);
		for (int i = 0; i < RING_ENTRIES - 2; i++)
			channel_submit(channel);
		CHECK(!channel_is_idle(channel));
		store64(gate.bytes, lap);
		channel_finish(channel);
	}
}

/* Each channel waits for the next, so they finish against their order. */
static void chain_channels(int variant tnr_unused)
{
	struct context *context = context_open();
	struct buffer turn = buffer_alloc(context, BUFFER_POOL, PAGE);
	struct buffer sum = buffer_alloc(context, BUFFER_PINNED, PAGE);
	struct channel *channels[MAX_CHANNELS];

	for (int i = 0; i < MAX_CHANNELS; i++) {
		channels[i] = channel_open(context);
		push_acquire(channels[i], turn.bytes, MAX_CHANNELS - i);
		push_add(channels[i], sum.bytes, 1 << i);
		push_release(channels[i], turn.bytes, MAX_CHANNELS - i + 1, 0);
		channel_submit(channels[i]);
	}
	CHECK_EQUAL(load64(sum.bytes), 0);
	store64(turn.bytes, 1);
	channel_finish(channels[0]);
	CHECK_EQUAL(load64(sum.bytes), (1 << MAX_CHANNELS) - 1);
}

static void *copy_in_thread(void *context)
{
	struct channel *channel = channel_open(context);

	for (unsigned int i = 0; i < port_rounds(3); i++)
		copy_there_and_back(channel, 5 * PAGE, port_rounds(5),
				    channel->submit_token << i);
	return NULL;
}

static void threads(int variant tnr_unused)
{
	struct context *context = context_open();
	pthread_t ids[4];

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		CHECK(!pthread_create(&ids[i], NULL, copy_in_thread, context));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		pthread_join(ids[i], NULL);
}

static void copy_in_process(int socket, void *argument tnr_unused)
{
	struct channel *channel = channel_open_first();

	peer_send(socket, channel->context->client);
	copy_there_and_back(channel, 16 * PAGE, port_rounds(10),
			    peer_receive(socket));
}

static void processes(int variant tnr_unused)
{
	struct peer peers[3];

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i] = peer_start(copy_in_process, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_receive(peers[i].socket);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_send(peers[i].socket, case_random());
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peer_join(&peers[i]);
}

static void wait_asleep(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer data =
		buffer_alloc(channel->context, BUFFER_PINNED, 4 * PAGE);
	int event = context_open_event(channel->context);

	for (unsigned int round = 0; round < port_rounds(50); round++) {
		push_fill(channel, data.bytes, data.size, round);
		channel_finish_asleep(channel, event);
		CHECK(pattern_holds(data.bytes, data.size, round));
	}
}

static void poll_clears_event(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct pollfd wait = { .fd = context_open_event(channel->context),
			       .events = POLLIN | POLLPRI };

	for (int round = 0; round < 3; round++) {
		CHECK_EQUAL(poll(&wait, 1, 20), 0);
		push_interrupt(channel);
		channel_finish(channel);
		CHECK_EQUAL(poll(&wait, 1, -1), 1);
		CHECK_EQUAL(wait.revents, POLLIN | POLLPRI);
	}
}

static void bad_address(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct channel *other = channel_open(channel->context);
	struct buffer gone =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

	buffer_free(channel->context, &gone);
	push_fill(channel, gone.bytes, gone.size, 1);
	CHECK_EQUAL(channel_try_finish(channel), XID_BAD_ADDRESS);
	CHECK_EQUAL(*channel->completed, 0);
	copy_there_and_back(other, PAGE, 1, 1);
}

static void bad_command(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	push_word(channel, 0xc0000000);
	CHECK_EQUAL(channel_try_finish(channel), XID_BAD_PUSHBUFFER);
}

/* The notifier's page has long been idle when the driver writes to it. */
static void error_wakes_sleeper(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct pollfd wait = { .fd = context_open_event(channel->context),
			       .events = POLLIN };

	CHECK(channel_is_idle(channel));
	case_sleep(300);
	push_fill(channel, NULL, PAGE, 1);
	channel_submit(channel);
	CHECK_EQUAL(poll(&wait, 1, -1), 1);
	CHECK_EQUAL(channel->notifier->info32, XID_BAD_ADDRESS);
}

static void error_count_precedes_completion(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	volatile uint32_t *errors =
		&channel->context->registers[NV_USERMODE_ERRORS / 4];

	for (unsigned int round = 0; round < port_rounds(50); round++) {
		CHECK_EQUAL(*errors, round);
		push_launch(channel,
			    &(struct sim_launch){ .kernel = SIM_KERNEL_TAINT });
		channel_finish(channel);
	}
}

const struct test_case test_cases[] = {
	{ "context", open_context, 0 },
	{ "launch", empty_launch, 0 },
	{ "copy-small", copy, 8 },
	{ "copy-large", copy, 2 * MIB },
	{ "long-commands", long_commands, 0 },
	{ "copy-on-every-gpu", copy_on_every_gpu, 0 },
	{ "ring-wraps", wrap_ring, 0 },
	{ "ring-full", fill_ring, 0 },
	{ "channels", chain_channels, 0 },
	{ "threads", threads, 0 },
	{ "processes", processes, 0 },
	{ "event-wakes", wait_asleep, 0 },
	{ "event-cleared-by-poll", poll_clears_event, 0 },
	{ "error-bad-address", bad_address, 0 },
	{ "error-bad-command", bad_command, 0 },
	{ "error-wakes-sleeper", error_wakes_sleeper, 0 },
	{ "error-count", error_count_precedes_completion, 0 },
	{ 0 },
};
