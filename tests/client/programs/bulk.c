// SPDX-License-Identifier: MIT
/*
 * While the GPU is idle, long runs of pages have no twins, and are sent whole.
 * Random work by both processors, checked against a model, shows that no byte
 * is lost by that.
 */
#include "tests/client/client.h"

#define SIZE (6 * MIB)
#define WORDS (SIZE / sizeof(uint64_t))
#define PAGE_WORDS (PAGE / sizeof(uint64_t))
#define ROUNDS 30

static struct channel *channel;
static uint64_t *words, *model;

/* The GPU has the odd words, so that it may write while the CPU does. */
static void launch_add(size_t first, size_t end, uint64_t delay)
{
	const struct sim_launch add = { .kernel = SIM_KERNEL_ADD,
					.width = 8,
					.data = address_of(words + first + 1),
					.count = (end - first) / PAGE_WORDS,
					.stride = PAGE,
					.value = case_random() };

	push_launch(channel, &(struct sim_launch){ .kernel = SIM_KERNEL_SLEEP,
						   .value = delay });
	push_launch(channel, &add);
	channel_submit(channel);
	for (size_t i = 0; i < add.count; i++)
		model[first + 1 + i * PAGE_WORDS] += add.value;
}

static void write_run(size_t first, size_t end, size_t launch_at)
{
	const uint64_t value = case_random();

	for (size_t i = first; i < end; i += PAGE_WORDS / 2) {
		if (i == launch_at)
			launch_add(first, end, value % 3 * TNR_MS);
		words[i] = model[i] += value;
		/* A page's last word shows that it was filled. */
		words[i + PAGE_WORDS / 2 - 1] = model[i + PAGE_WORDS / 2 - 1] +=
			value;
	}
}

static void read_run(size_t first, size_t end)
{
	CHECK(!memcmp(words + first, model + first, (end - first) * 8));
}

/* The GPU's own copy, by way of memory that the CPU has never written. */
static void expect_on_gpu(void)
{
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, SIZE);

	push_copy(channel, copy.bytes, words, SIZE);
	channel_finish(channel);
	CHECK(!memcmp(copy.bytes, model, SIZE));
	buffer_free(channel->context, &copy);
}

static void take_step(void)
{
	const size_t pages = SIZE / PAGE;
	const size_t first = case_random() % (pages / 4) * PAGE_WORDS;
	const size_t end = WORDS - case_random() % (pages / 4) * PAGE_WORDS;
	const size_t late = end - case_random() % 600 * PAGE_WORDS;

	switch (case_random() % 6) {
	case 0:
		write_run(first, end, SIZE_MAX);
		break;
	case 1:
	case 2:
		write_run(first, end, late);
		break;
	case 3:
		read_run(first, end);
		launch_add(0, WORDS, 0);
		channel_finish(channel);
		read_run(late, end);
		break;
	case 4:
		expect_on_gpu();
		break;
	default:
		case_sleep(case_random() % 12);
	}
	channel_finish(channel);
}

static void both_write(int kind)
{
	channel = channel_open_first();
	words = (uint64_t *)ROUND_UP(
		address_of(
			buffer_alloc(channel->context, kind, SIZE + PAGE).bytes),
		PAGE);
	model = tnr_zalloc(SIZE);
	for (unsigned int left = port_rounds(ROUNDS); left; left--)
		take_step();
	expect_on_gpu();
	read_run(0, WORDS);
}

const struct test_case test_cases[] = {
	{ "pinned", both_write, BUFFER_PINNED },
	{ "heap", both_write, BUFFER_HEAP },
	{ 0 },
};
