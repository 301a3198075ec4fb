/* SPDX-License-Identifier: MIT */
/*
 * For kills.sh. Each case gets ready, stops itself, and once continued waits
 * for a GPU that the script takes away. It passes if it is then told so.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/client/client.h"

static void stop_for_the_script(void)
{
	case_note("pid %d", getpid());
	raise(SIGSTOP);
}

static void wait_in_call(int variant tnr_unused)
{
	const struct context *context = channel_open_first()->context;
	uint32_t free_client[4] = { context->client, 0, context->client };

	stop_for_the_script();
	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_FREE, free_client,
			      sizeof(free_client)),
		    -EIO);
}

static void pass(int number tnr_unused)
{
	_exit(EXIT_SUCCESS);
}

static void wait_in_fault(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct buffer buffer =
		buffer_alloc(channel->context, BUFFER_PINNED, MIB);

	push_fill(channel, buffer.bytes, buffer.size, 1);
	channel_finish(channel);
	stop_for_the_script();
	signal(SIGBUS, pass);
	FAIL("read %#lx from a lost GPU", load64(buffer.bytes + MIB / 2));
}

static void wait_in_spin(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	channel_submit(channel);
	channel_finish(channel);
	stop_for_the_script();
	CHECK(channel_try_wait(channel, channel->completed, UINT64_MAX));
}

const struct test_case test_cases[] = { { "call", wait_in_call, 0 },
					{ "fault", wait_in_fault, 0 },
					{ "spin", wait_in_spin, 0 },
					{} };
