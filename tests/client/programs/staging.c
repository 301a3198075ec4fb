/* SPDX-License-Identifier: MIT */
/* The two buffers through which libcuda copies ordinary memory. */
#include <pthread.h>

#include "tests/client/race.h"

#define HALF MIB

struct staging {
	struct channel *channel;
	struct buffer up, down;
};

static struct buffer alloc_like_upload(struct channel *channel)
{
	return buffer_alloc(channel->context, BUFFER_WRITE_COMBINED, 2 * HALF);
}

static struct staging allocate(struct channel *channel)
{
	struct staging staging = { .channel = channel,
				   .up = alloc_like_upload(channel) };

	staging.down = buffer_alloc(channel->context, BUFFER_PINNED, 2 * HALF);
	return staging;
}

/* The last step in making a context. */
static void announce(struct channel *channel)
{
	rm_alloc(channel->context, channel->context->device, CLASS_DEBUGGER,
		 NULL, 0);
}

/* One half fills while the other drains. */
static void upload(const struct staging *staging, uint8_t *video, size_t chunk,
		   size_t chunks)
{
	struct channel *channel = staging->channel;
	uint64_t start = channel->submitted;

	for (size_t i = 0; i < chunks; i++) {
		uint8_t *half = staging->up.bytes + i % 2 * HALF;

		if (i >= 2)
			channel_wait(channel, channel->completed,
				     start + i - 1);
		pattern_fill(half, chunk, i);
		push_copy(channel, video + i * chunk, half, chunk);
		channel_submit(channel);
	}
}

static void download(const struct staging *staging, const uint8_t *video,
		     size_t chunk, size_t chunks)
{
	struct channel *channel = staging->channel;
	uint64_t start = channel->submitted;

	for (size_t i = 0; i <= chunks; i++) {
		if (i < chunks) {
			push_copy(channel, staging->down.bytes + i % 2 * HALF,
				  video + i * chunk, chunk);
			channel_submit(channel);
		}
		if (!i)
			continue;
		channel_wait(channel, channel->completed, start + i);
		CHECK(pattern_holds(staging->down.bytes + (i - 1) % 2 * HALF,
				    chunk, i - 1));
	}
}

static void copy(int chunk)
{
	const size_t chunks = tnr_max(port_size(8), 4);
	struct staging staging = allocate(channel_open_first());
	struct buffer video = buffer_alloc(staging.channel->context,
					   BUFFER_VIDEO, chunks * chunk);

	announce(staging.channel);
	upload(&staging, video.bytes, chunk, chunks);
	download(&staging, video.bytes, chunk, chunks);
}

static void expect_gpu_write_seen(struct channel *channel, uint8_t *bytes)
{
	for (uint64_t seed = 1; seed <= 2; seed++) {
		push_fill(channel, bytes, PAGE, seed);
		channel_finish(channel);
		CHECK(pattern_holds(bytes, PAGE, seed));
	}
}

/* A second such buffer falls into the making of a context. */
static void lookalike(int comes_first)
{
	struct channel *channel = channel_open_first();
	struct buffer own = { 0 };

	if (comes_first)
		own = alloc_like_upload(channel);
	allocate(channel);
	if (!comes_first)
		own = alloc_like_upload(channel);
	announce(channel);
	expect_gpu_write_seen(channel, own.bytes);
}

static void *allocate_download(void *staging)
{
	struct staging *own = staging;

	own->down =
		buffer_alloc(own->channel->context, BUFFER_PINNED, 2 * HALF);
	return NULL;
}

/* Taken for the download buffer, it would hold no flags, and be sent no change. */
static void lookalike_download(int variant tnr_unused)
{
	struct staging own = { .channel = channel_open_first() };
	struct channel *channel = own.channel;
	pthread_t thread;

	alloc_like_upload(channel);
	CHECK(!pthread_create(&thread, NULL, allocate_download, &own));
	pthread_join(thread, NULL);
	buffer_alloc(channel->context, BUFFER_PINNED, 2 * HALF);
	announce(channel);

	race_gpu_to_cpu((struct race){ channel, 64, 8, 136, own.down.bytes + 8,
				       own.down.bytes,
				       channel->context->semaphores.bytes,
				       NULL },
			RACE_CHANGES);
}

/* libcuda never does this. If it did, that would be an error, or else work. */
static void gpu_writes(int to_pushbuffer)
{
	struct staging staging = allocate(channel_open_first());
	struct channel *channel = staging.channel;
	const struct buffer *pushbuffer = &channel->context->pushbuffer;
	uint8_t *bytes = to_pushbuffer ?
				 pushbuffer->bytes + pushbuffer->size - PAGE :
				 staging.up.bytes;

	announce(channel);
	channel_submit(channel);
	push_fill(channel, bytes, PAGE, 1);
	if (channel_try_finish(channel) != XID_BAD_ADDRESS)
		CHECK(pattern_holds(bytes, PAGE, 1));
}

const struct test_case test_cases[] = {
	{ "copy-small", copy, 40 },
	{ "copy-ragged", copy, 300 * KIB + 8 },
	{ "copy-large", copy, HALF },
	{ "lookalike-before", lookalike, true },
	{ "lookalike-after", lookalike, false },
	{ "lookalike-download", lookalike_download, 0 },
	{ "gpu-writes-upload", gpu_writes, false },
	{ "gpu-writes-pushbuffer", gpu_writes, true },
	{ 0 },
};
