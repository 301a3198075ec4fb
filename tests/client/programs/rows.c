// SPDX-License-Identifier: MIT
/* Calls that gpud passes only after a check of their own. */
#include <unistd.h>

#include "tests/client/client.h"

static uint32_t idle(const struct channel *channel, uint32_t last_client)
{
	const struct context *context = channel->context;
	const uint32_t clients[] = { context->client, last_client };
	const uint32_t devices[] = { context->device, context->device };
	const uint32_t channels[] = { channel->handle, channel->handle };
	struct idle_channels call = { .client = context->client,
				      .count = ARRAY_SIZE(clients),
				      .clients = address_of(clients),
				      .devices = address_of(devices),
				      .channels = address_of(channels) };

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_IDLE_CHANNELS, &call,
			      sizeof(call)),
		    0);
	return call.status;
}

static void idle_only_own_channels(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();

	CHECK_EQUAL(idle(channel, channel->context->client), NV_OK);
	CHECK_EQUAL(idle(channel, 0xc1e00000), NV_ERR_INVALID_CLIENT);
}

static uint32_t ask_account(const struct context *context, uint32_t pid,
			    uint32_t guest_pid)
{
	uint32_t words[12] = { 0, pid, guest_pid };
	uint32_t status =
		rm_control(context, context->client,
			   NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO,
			   words, sizeof(words));

	CHECK_EQUAL(words[1], pid);
	return status;
}

static void only_own_accounts(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	static struct nv_account_list list;

	CHECK_EQUAL(rm_control(context, context->client,
			       NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS,
			       &list, sizeof(list)),
		    NV_OK);
	CHECK_EQUAL(list.count, 1);
	CHECK_EQUAL(list.pids[0], getpid());
	CHECK_EQUAL(list.pids[1], 0);
	CHECK_EQUAL(ask_account(context, getpid(), 0), NV_OK);
	CHECK_EQUAL(ask_account(context, SIM_STRANGER_PID, 0),
		    STATUS_NOT_FOUND);
	CHECK_EQUAL(ask_account(context, SIM_STRANGER_PID, 1),
		    STATUS_NOT_FOUND);
}

static void event_buffer_needs_memory(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint8_t params[NV_EVENT_HEADER_AT + 4] = { 0 };
	uint32_t handle;

	CHECK_EQUAL(rm_try_alloc(context, context->ctl, context->client,
				 NV_EVENT_BUFFER, params, sizeof(params),
				 &handle),
		    NV_ERR_NOT_SUPPORTED);
	tnr_put32(params, NV_EVENT_HEADER_AT, 1);
	rm_alloc(context, context->client, NV_EVENT_BUFFER, params,
		 sizeof(params));
}

const struct test_case test_cases[] = {
	{ "idle-only-own-channels", idle_only_own_channels, 0 },
	{ "only-own-accounts", only_own_accounts, 0 },
	{ "event-buffer-needs-memory", event_buffer_needs_memory, 0 },
	{ 0 },
};
