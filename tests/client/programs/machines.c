// SPDX-License-Identifier: MIT
/* Cases for one kind of GPU host each, which tests/ports/machines.sh sets up. */
#include <stdio.h>

#include "tests/client/client.h"
#include "uapi/tnr_wire.h"

/* Several times the longest pause between two questions about GPGet. */
#define QUIET_MS 300
#define TRIES 20
#define GPUS 8

/* What gpud gets from one question about its usage to the next. */
static uint64_t traffic(const struct context *context, unsigned int pause_ms)
{
	uint64_t before = context_usage(context).bytes_received;

	case_sleep(pause_ms);
	return context_usage(context).bytes_received - before;
}

/* The ring looks half full for ever to whoever waits for GPGet to move. */
static void quiet_after_launches(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	const uint64_t ping = sizeof(struct tnr_frame);
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t bytes = traffic(channel->context, 0);

		least = tnr_min(least, bytes);
	}
	for (int i = 0; i < RING_ENTRIES / 2; i++)
		channel_submit(channel);
	channel_finish(channel);
	for (int i = 0; i < TRIES; i++)
		if (traffic(channel->context, QUIET_MS) <= least + ping)
			return;
	FAIL("an idle process keeps sending");
}

/* Each GPU waits for the next, through one process's pinned memory. */
static void chain_gpus(int variant tnr_unused)
{
	struct channel *channels[GPUS];
	struct buffer turn, data;

	CHECK_EQUAL(count_gpus(), GPUS);
	for (int i = 0; i < GPUS; i++)
		channels[i] = channel_open(context_open_on(i));
	turn = buffer_alloc(channels[0]->context, BUFFER_PINNED, PAGE);
	data = buffer_alloc(channels[0]->context, BUFFER_PINNED,
			    (GPUS + 1) * PAGE);

	for (int i = 0; i < GPUS; i++) {
		push_acquire(channels[i], turn.bytes, GPUS - i);
		push_copy(channels[i], data.bytes + i * PAGE,
			  data.bytes + (i + 1) * PAGE, PAGE);
		push_release(channels[i], turn.bytes, GPUS - i + 1, 0);
		channel_submit(channels[i]);
	}
	/* All are at work, so all must pause for these stores. */
	pattern_fill(data.bytes + GPUS * PAGE, PAGE, 1);
	store64(turn.bytes, 1);
	channel_finish(channels[0]);
	CHECK(pattern_holds(data.bytes, PAGE, 1));
}

/* ---- With the closed driver ---- */

static void legacy_control(int expected)
{
	struct context *context = context_open_bare(count_gpus() - 1);
	uint8_t byte = 0;

	CHECK_EQUAL(rm_control(context, context->subdevice,
			       SIM_CONTROL_SCRAMBLE, &byte, 1),
		    expected);
	CHECK_EQUAL(byte, expected == NV_OK);
	/* The simulator would end the worker if these came through. */
	CHECK_EQUAL(rm_control(context, context->client, SIM_CONTROL_SCRAMBLE,
			       &byte, 1),
		    NV_ERR_NOT_SUPPORTED);
	CHECK_EQUAL(rm_control(context, context->client, 0x00008001, &byte, 1),
		    NV_ERR_NOT_SUPPORTED);
}

/* ---- On several GPUs with two MIG instances each ---- */

static void check_compute_instance(struct context *context, uint32_t number,
				   uint32_t outer)
{
	char uuid[57] = "", end[8];
	uint32_t inner;

	CHECK_EQUAL(context_try_instance(context, number, outer, &inner),
		    NV_OK);
	CHECK_EQUAL(rm_control(context, inner, CONTROL_MIG_UUID, uuid,
			       sizeof(uuid)),
		    NV_OK);
	snprintf(end, sizeof(end), "%02x%02x", (uint8_t)context->minor,
		 (uint8_t)number);
	CHECK(!strcmp(uuid + sizeof(uuid) - 5, end));
}

/* In the usual order the driver never sees a wrong right, which it would log. */
static void take_each_instance(int variant tnr_unused)
{
	struct context *context = NULL;
	uint32_t outer;

	for (unsigned int i = 0; i < 2 * count_gpus(); i++) {
		context = context_open_bare(i / 2);
		CHECK_EQUAL(context_try_instance(context, 1 + i % 2, 0, &outer),
			    NV_OK);
		check_compute_instance(context, 1 + i % 2, outer);
	}
	CHECK(context);
	CHECK_EQUAL(context_usage(context).wrong_rights, 0);
}

static void take_instances_crosswise(int variant tnr_unused)
{
	struct context *one = context_open_bare(1),
		       *other = context_open_bare(0);
	uint32_t first, second;

	CHECK_EQUAL(context_try_instance(one, 2, 0, &first), NV_OK);
	CHECK_EQUAL(context_try_instance(other, 1, 0, &second), NV_OK);
	check_compute_instance(one, 2, first);
	check_compute_instance(other, 1, second);
}

/* The last number would give the counters of the whole GPU. */
static void take_no_other_instance(int variant tnr_unused)
{
	static const uint32_t numbers[] = { 0, 3, UINT32_MAX, 0xfffffffe };
	struct context *context = context_open_bare(0);
	uint64_t before = context_usage(context).ioctls;
	uint32_t handle;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct nv_mig_params params = { .fd = context->ctl,
						.number = numbers[i] };

		CHECK_EQUAL(rm_try_alloc(context, context->ctl,
					 context->subdevice,
					 AMPERE_SMC_PARTITION_REF, &params,
					 sizeof(params), &handle),
			    NV_ERR_INSUFFICIENT_PERMISSIONS);
	}
	CHECK_EQUAL(context_usage(context).ioctls - before, 1);
}

const struct test_case test_cases[] = {
	{ "quiet-after-launches", quiet_after_launches, 0 },
	{ "eight-gpus", chain_gpus, 0 },
	{ "legacy-passes", legacy_control, NV_OK },
	{ "legacy-refused", legacy_control, NV_ERR_NOT_SUPPORTED },
	{ "mig-each", take_each_instance, 0 },
	{ "mig-crosswise", take_instances_crosswise, 0 },
	{ "mig-no-other", take_no_other_instance, 0 },
	{ 0 },
};
