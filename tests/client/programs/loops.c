/* SPDX-License-Identifier: MIT */
/*
 * Work whose traffic tests/ports/counts.sh counts. TNR_TEST_SCALE says how
 * often a case repeats its step, and nothing else in it depends on that.
 */
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/client/client.h"

#define COPY_SIZE (256 * KIB)
/* Longer than any lease on pages that are read in bulk. */
#define LEASE_END_MS 300
/* Longer than a session spins. */
#define PAUSE_US 50000
/* Longer than one spins on a small machine, and shorter than on a large. */
#define SHORT_PAUSE_US 500

static long page_faults(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

static void push_empty(struct channel *channel)
{
	push_launch(channel,
		    &(struct sim_launch){ .kernel = SIM_KERNEL_EMPTY });
}

static void launch(int pause_us)
{
	struct channel *channel = channel_open_first();

	for (unsigned int left = case_scale(); left; left--) {
		if (pause_us)
			usleep(pause_us);
		push_empty(channel);
		channel_submit(channel);
	}
	channel_finish(channel);
}

/*
 * A session that has had time to fall asleep traps the doorbell's page, and on
 * a busy machine it always has. A launch writes that page, and the end of a wait
 * reads it. So those faults are counted apart.
 */
static void launch_and_wait(int reads_back)
{
	struct channel *channel = channel_open_first();
	struct buffer result =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);
	long start = page_faults(), at_doorbell = 0, before;

	for (unsigned int left = case_scale(); left; left--) {
		if (reads_back)
			push_fill(channel, result.bytes, 8, left);
		else
			push_empty(channel);
		channel_enqueue(channel);

		before = page_faults();
		channel_ring(channel);
		at_doorbell += page_faults() - before;

		while (!channel_is_idle(channel))
			sched_yield();

		before = page_faults();
		channel_finish(channel);
		at_doorbell += page_faults() - before;
		CHECK(!reads_back || pattern_holds(result.bytes, 8, left));
	}
	case_note("stats: doorbell_faults=%ld other_page_faults=%ld",
		  at_doorbell, page_faults() - start - at_doorbell);
}

/* As libcuda waits: unlike channel_finish(), it never gives up its CPU. */
static void launch_and_spin(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	for (unsigned int left = case_scale(); left; left--) {
		push_empty(channel);
		channel_submit(channel);
		while (!channel_is_idle(channel))
			__builtin_ia32_pause();
	}
}

/* Each write needs a turn, and the wait before it has shown that the GPU is idle. */
static void write_and_wait(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer from = buffer_alloc(context, BUFFER_PINNED, PAGE);
	struct buffer to = buffer_alloc(context, BUFFER_VIDEO, PAGE);

	for (unsigned int left = case_scale(); left; left--) {
		store64(from.bytes, left);
		push_copy(channel, to.bytes, from.bytes, 8);
		channel_finish(channel);
	}
}

static void upload(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	size_t size = case_scale() * COPY_SIZE;
	struct buffer from = buffer_alloc(context, BUFFER_PINNED, size);
	struct buffer to = buffer_alloc(context, BUFFER_VIDEO, size);

	pattern_fill(from.bytes, size, 1);
	push_copy(channel, to.bytes, from.bytes, size);
	channel_finish(channel);
}

/* As a model is loaded: two pinned buffers are filled and copied in turn. */
static void load(int variant tnr_unused)
{
	const size_t size = 16 * MIB;
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer stages = buffer_alloc(context, BUFFER_PINNED, 2 * size);
	struct buffer to = buffer_alloc(context, BUFFER_VIDEO, size);

	for (unsigned int left = case_scale(); left; left--) {
		uint8_t *stage = stages.bytes + left % 2 * size;

		pattern_fill(stage, size, left);
		push_copy(channel, to.bytes, stage, size);
		channel_finish(channel);
	}
}

static struct buffer download_new(size_t size)
{
	struct channel *channel = channel_open_first();
	struct buffer to = buffer_alloc(channel->context, BUFFER_PINNED, size);

	push_fill(channel, to.bytes, size, 1);
	channel_finish(channel);
	CHECK(pattern_holds(to.bytes, size, 1));
	return to;
}

static void download(int variant tnr_unused)
{
	download_new(case_scale() * COPY_SIZE);
}

/* Visits a word every @stride bytes; a step of the loop is 64 pages or words. */
static void walk(long stride, bool write)
{
	const size_t step = labs(stride),
		     count = case_scale() * COPY_SIZE / PAGE;
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, count * step);
	struct sim_launch each = { .kernel = write ? SIM_KERNEL_EMPTY :
						     SIM_KERNEL_FILL,
				   .data = address_of(buffer.bytes),
				   .count = count,
				   .width = 8,
				   .stride = step,
				   .value = 1 };

	push_launch(channel, &each);
	channel_finish(channel);
	for (size_t i = 0; i < count; i++) {
		size_t index = stride < 0 ? count - 1 - i : i;

		if (write)
			store64(buffer.bytes + index * step, index);
		else
			CHECK_EQUAL(load64(buffer.bytes + index * step),
				    sim_pattern(1, index));
	}
}

static void read_with(int stride)
{
	walk(stride, false);
}

static void write_with(int stride)
{
	walk(stride, true);
}

static void refetch(int variant tnr_unused)
{
	struct buffer buffer = download_new(COPY_SIZE);

	for (unsigned int left = case_scale(); left; left--) {
		case_sleep(LEASE_END_MS);
		CHECK(pattern_holds(buffer.bytes, buffer.size, 1));
	}
}

const struct test_case test_cases[] = {
	{ "stream", launch, 0 },
	{ "pause", launch, PAUSE_US },
	{ "dawdle", launch, SHORT_PAUSE_US },
	{ "sync", launch_and_wait, false },
	{ "read-back", launch_and_wait, true },
	{ "spin", launch_and_spin, 0 },
	{ "idle-turns", write_and_wait, 0 },
	{ "upload", upload, 0 },
	{ "load", load, 0 },
	{ "download", download, 0 },
	{ "read-up", read_with, PAGE },
	{ "read-down", read_with, -(int)PAGE },
	{ "write-down", write_with, -(int)PAGE },
	{ "read-short-stride", read_with, 10000 },
	{ "read-long-stride", read_with, 16 * PAGE },
	{ "write-falling-stride", write_with, -7 * (int)PAGE },
	{ "read-uneven-stride", read_with, 50000 },
	{ "write-up", write_with, PAGE },
	{ "refetch", refetch, 0 },
	{ 0 },
};
