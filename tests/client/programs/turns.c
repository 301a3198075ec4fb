// SPDX-License-Identifier: MIT
/* Memory that both processors write behaves as if it had one copy. */
#include <dlfcn.h>
#include <pthread.h>

#include "tests/copy/mock.h"

#define ROUNDS 200
/* Without libcuda, "run" cannot tell that the edges of a registration are whole. */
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

/* The ways in which programs come by a function of libcuda's. */
enum lookup {
	BY_FINDER,
	BY_NAME,
	BY_LINKING
};

static void register_by_libcuda(struct channel *channel, enum lookup lookup,
				void *start, size_t size)
{
	void *library = dlopen(tnr_format("%s/tests/copy/libcuda.so.1",
					  getenv("TNR_BIN")),
			       RTLD_NOW);
	int (*find)(const char *, void *, int, uint64_t, void *);
	int (*call)(void *, size_t, unsigned int) = NULL;

	CHECK(library);
	((struct mock *)dlsym(library, "mock"))->channel = channel;
	find = dlsym(library, "cuGetProcAddress_v2");
	if (lookup == BY_FINDER)
		CHECK(!find("cuMemHostRegister", &call, 13000, 0, NULL));
	if (lookup == BY_LINKING)
		call = dlsym(RTLD_DEFAULT, "cuMemHostRegister_v2");
	call = call ?: dlsym(library, "cuMemHostRegister_v2");
	CHECK_EQUAL(call(start, size, 0), 0);
}

static void cross_on_edges(int lookup)
{
	struct channel *channel = channel_open_first();
	uint8_t *bytes = aligned_alloc(PAGE, CROSSED_SIZE);
	uint8_t *last = bytes + CROSSED_SIZE - 16;

	register_by_libcuda(channel, lookup, bytes, CROSSED_SIZE);
	cross(channel, bytes, bytes + 8);
	cross(channel, last, last + 8);
}

static void cross_on_the_only_page(int size)
{
	struct channel *channel = channel_open_first();
	uint8_t *bytes = aligned_alloc(PAGE, 2 * PAGE);

	register_by_libcuda(channel, BY_FINDER, bytes, size);
	cross(channel, bytes, bytes + 8);
}

/* The allocator, and this thread, go on using the rest of the pages. */
static void cross_beside_other_data(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	uint64_t *before = malloc(8), *words = malloc(16), *after = malloc(8);

	if (strcmp(getenv("TNR_PORT") ?: "", "module") != 0) {
		case_note(
			"not run: such a page has turns only with the module");
		exit(EXIT_SUCCESS);
	}
	*before = *after = 7;
	register_by_libcuda(channel, BY_FINDER, words, 16);
	cross(channel, (uint8_t *)words, (uint8_t *)(words + 1));
	CHECK(*before == 7 && *after == 7);
	free(before);
	free(after);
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
	{ "cross-edges-found", cross_on_edges, BY_FINDER },
	{ "cross-edges-named", cross_on_edges, BY_NAME },
	{ "cross-edges-linked", cross_on_edges, BY_LINKING },
	{ "cross-one-page", cross_on_the_only_page, PAGE },
	{ "cross-one-page-and-a-part", cross_on_the_only_page, PAGE + 100 },
	{ "cross-beside-other-data", cross_beside_other_data, 0 },
	{ "cross-write-combined", cross_in_one_page, BUFFER_WRITE_COMBINED },
	{ "cross-managed", cross_in_one_page, BUFFER_MANAGED },
	{ "cross-pinned-and-pinned", cross_two_buffers, BUFFER_PINNED },
	{ "cross-heap-and-pinned", cross_two_buffers, BUFFER_HEAP },
	{ "cross-managed-and-pinned", cross_two_buffers, BUFFER_MANAGED },
	{ "cross-in-a-fill", cross_in_a_fill, 0 },
	{ "write-into-a-fill", write_into_a_fill, 0 },
	{ 0 },
};
