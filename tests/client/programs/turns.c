// SPDX-License-Identifier: MIT
/* Memory that both processors write behaves as if it had one copy. */
#include <pthread.h>

#include "tests/client/client.h"

#define ROUNDS 200
/* With room for a registration's edges, which have no turns. */
#define CROSSED_SIZE (4 * PAGE)

/*
 * Each side stores to its own word, fences and reads the other's, as in Dekker's
 * lock. If the CPU's read misses a round, that round must see the CPU's store.
 */
static void cross(struct channel *channel, uint8_t *cpu_word, uint8_t *gpu_word)
{
	struct buffer results =
		buffer_alloc(channel->context, BUFFER_PINNED, ROUNDS * 8);
	const uint64_t *gpu_saw = (void *)results.bytes;
	uint64_t must_see[ROUNDS + 1] = { 0 }, stores = 0, round;

	store64(cpu_word, 0);
	store64(gpu_word, 0);
	push_launch(channel, &(struct sim_launch){
				     .kernel = SIM_KERNEL_CROSS,
				     .data = address_of(results.bytes),
				     .count = ROUNDS,
				     .width = 8,
				     .stride = 8,
				     .value = 100 * TNR_US,
				     .flag = address_of(gpu_word),
				     .signal = address_of(cpu_word),
			     });
	channel_submit(channel);
	do {
		__atomic_store_n((uint64_t *)cpu_word, ++stores,
				 __ATOMIC_SEQ_CST);
		round = __atomic_load_n((uint64_t *)gpu_word, __ATOMIC_SEQ_CST);
		CHECK_THAT(round, <=, ROUNDS);
		must_see[round] = stores;
		if (case_random() % 8 == 0)
			case_nap();
	} while (round < ROUNDS);
	channel_finish(channel);

	for (round = 0; round < ROUNDS; round++)
		CHECK_THAT(gpu_saw[round], >=, must_see[round]);
}

static void cross_in_one_page(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, kind, CROSSED_SIZE);

	cross(channel, buffer.bytes + PAGE, buffer.bytes + PAGE + 8);
}

static void cross_two_buffers(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer ours = buffer_alloc(channel->context, kind, CROSSED_SIZE);
	struct buffer theirs =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

	cross(channel, ours.bytes + PAGE, theirs.bytes);
}

static atomic_bool done;

static void *keep_filling(void *argument)
{
	const struct buffer *buffer = argument;

	for (int value = 0; !done; value++)
		for (size_t at = 0; at < buffer->size && !done; at += PAGE)
			memset(buffer->bytes + at + 64, value, PAGE - 64);
	return NULL;
}

/* The words lie in the windows of a long fill, whose pages go whole. */
static void cross_in_a_fill(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, 4 * MIB);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, keep_filling, &buffer));
	cross(channel, buffer.bytes + 3 * MIB, buffer.bytes + 3 * MIB + 8);
	done = true;
	pthread_join(thread, NULL);
}

/* A kernel writes behind a fill that it has interrupted. Neither may undo the other. */
static void write_into_a_fill(int variant tnr_unused)
{
	const size_t size = 4 * MIB;
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, size);
	const uint64_t rounds = port_rounds(50);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, keep_filling, &buffer));
	for (uint64_t round = 1; round <= rounds; round++) {
		push_launch(channel, &(struct sim_launch){
					     .kernel = SIM_KERNEL_ADD,
					     .data = address_of(buffer.bytes),
					     .count = size / PAGE,
					     .width = 8,
					     .stride = PAGE,
					     .value = 1,
				     });
		channel_submit(channel);
		case_sleep(case_random() % 8);
	}
	channel_finish(channel);
	done = true;
	pthread_join(thread, NULL);
	for (size_t at = 0; at < size; at += PAGE)
		CHECK_EQUAL(load64(buffer.bytes + at), rounds);
}

const struct test_case test_cases[] = {
	{ "cross-pinned", cross_in_one_page, BUFFER_PINNED },
	{ "cross-heap", cross_in_one_page, BUFFER_HEAP },
	{ "cross-write-combined", cross_in_one_page, BUFFER_WRITE_COMBINED },
	{ "cross-managed", cross_in_one_page, BUFFER_MANAGED },
	{ "cross-pinned-and-pinned", cross_two_buffers, BUFFER_PINNED },
	{ "cross-heap-and-pinned", cross_two_buffers, BUFFER_HEAP },
	{ "cross-managed-and-pinned", cross_two_buffers, BUFFER_MANAGED },
	{ "cross-in-a-fill", cross_in_a_fill, 0 },
	{ "write-into-a-fill", write_into_a_fill, 0 },
	{ 0 },
};
