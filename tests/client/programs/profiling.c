// SPDX-License-Identifier: MIT
/* The calls of profilers and debuggers. tests/host/profiling.sh picks the key. */
#include "tests/client/client.h"

#define SOMEONE_ELSE 0xc1e00000

static uint32_t read_registers(const struct context *context, uint32_t client)
{
	struct register_op ops[] = { { .offset = 0x100 }, { .offset = 0x204 } };
	struct register_ops params = { client, .count = ARRAY_SIZE(ops),
				       .ops = address_of(ops) };
	uint32_t status = rm_control(context, context->subdevice,
				     CONTROL_REGISTER_OPS, &params,
				     sizeof(params));

	CHECK_EQUAL(ops[1].low, status ? 0 : ~ops[1].offset);
	return status;
}

static uint32_t alloc_profiler(struct context *context, uint32_t client)
{
	uint32_t handle;

	return rm_try_alloc(context, context->ctl, context->subdevice,
			    CLASS_PROFILER, &client, sizeof(client), &handle);
}

static uint32_t alloc_deviceless(struct context *context, uint64_t size)
{
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };
	uint32_t handle;

	tnr_put64(params, MEMORY_SIZE_AT, size);
	return rm_try_alloc(context, context->ctl, context->client,
			    NV01_MEMORY_DEVICELESS, params, sizeof(params),
			    &handle);
}

static void tell_client(int socket, void *argument tnr_unused)
{
	peer_send(socket, context_open_bare(0)->client);
	peer_receive(socket);
}

static uint32_t alloc_debugger(struct context *context, uint32_t client)
{
	uint32_t params[] = { 0, client }, handle;

	return rm_try_alloc(context, context->ctl, context->device,
			    CLASS_DEBUGGER, params, sizeof(params), &handle);
}

static void expect_each(int status)
{
	struct peer peer = peer_start(tell_client, NULL);
	struct context *context = context_open_bare(0);

	CHECK_EQUAL(alloc_debugger(context, context->client), NV_OK);
	CHECK_EQUAL(alloc_debugger(context, peer_receive(peer.socket)), status);
	peer_send(peer.socket, 0);
	peer_join(&peer);
	CHECK_EQUAL(read_registers(context, context->client), status);
	CHECK_EQUAL(alloc_profiler(context, context->client), status);
	CHECK_EQUAL(alloc_deviceless(context, PAGE), status);
}

static void within_the_key(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);

	CHECK_EQUAL(read_registers(context, SOMEONE_ELSE),
		    NV_ERR_INVALID_CLIENT);
	CHECK_EQUAL(alloc_profiler(context, SOMEONE_ELSE),
		    NV_ERR_INVALID_CLIENT);
	CHECK_EQUAL(alloc_deviceless(context, 65 * MIB), NV_ERR_NO_MEMORY);
}

const struct test_case test_cases[] = {
	{ "refused", expect_each, NV_ERR_INSUFFICIENT_PERMISSIONS },
	{ "allowed", expect_each, NV_OK },
	{ "allowed-within-the-key", within_the_key, 0 },
	{ 0 },
};
