// SPDX-License-Identifier: MIT
/* A debugger's reads and writes, which can be larger than a frame. */
#include <stdlib.h>
#include <sys/ptrace.h>

#include "tests/client/client.h"

#define OFFSET 24

static uint32_t debug(const struct context *context, uint32_t command,
		      uint32_t memory, void *bytes, uint32_t length)
{
	const struct nv_debug_access wanted = { memory, length, OFFSET,
						address_of(bytes) };
	struct nv_debug_access params = wanted;
	uint32_t status = rm_control(context, context->device, command, &params,
				     sizeof(params));

	CHECK(!memcmp(&params, &wanted, sizeof(params)));
	return status;
}

static void large_access(int length)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer video = buffer_alloc(context, BUFFER_VIDEO,
					   ROUND_UP(OFFSET + length, PAGE));
	uint8_t *bytes = tnr_zalloc(2UL * length);

	pattern_fill(bytes, length, 1);
	CHECK_EQUAL(debug(context, NV83DE_CTRL_CMD_DEBUG_WRITE_MEMORY,
			  video.handle, bytes, length),
		    NV_OK);
	CHECK(channel_sees_pattern(channel, video.bytes + OFFSET, length, 1));

	push_fill(channel, video.bytes + OFFSET, length, 2);
	channel_finish(channel);
	CHECK_EQUAL(debug(context, NV83DE_CTRL_CMD_DEBUG_READ_MEMORY,
			  video.handle, bytes, 2 * length),
		    NV_ERR_INVALID_ARGUMENT);
	CHECK(pattern_holds(bytes, length, 1));
	CHECK_EQUAL(debug(context, NV83DE_CTRL_CMD_DEBUG_READ_MEMORY,
			  video.handle, bytes, length),
		    NV_OK);
	CHECK(pattern_holds(bytes, length, 2));
	CHECK_EQUAL(bytes[length], 0);
	free(bytes);
}

/* It maps nothing, so no signal comes for the tracer to pass on. */
static void open_traced(int socket tnr_unused, void *argument tnr_unused)
{
	CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	context_open_bare(0);
	exit(EXIT_SUCCESS);
}

/* tests/host/signal-faults.sh reads what it is told. */
static void traced(int variant tnr_unused)
{
	struct peer peer = peer_start(open_traced, NULL);

	peer_join(&peer);
}

const struct test_case test_cases[] = {
	{ "one-part", large_access, MIB },
	{ "two-parts", large_access, MIB + 8 },
	{ "many-parts", large_access, 15 * MIB },
	{ "traced", traced, 0 },
	{ 0 },
};
