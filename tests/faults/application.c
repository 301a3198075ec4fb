// SPDX-License-Identifier: MIT
#include "tests/faults/application.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define XID_GPU_LOST 79
#define NAP_MS 50

static struct application *application;
static struct channel *channel;
static uint8_t *source, *video, *target;

static int block_in_driver(const struct context *context, uint32_t milliseconds)
{
	struct sim_block block = { .milliseconds = milliseconds };
	struct nv_rm_control call = { .client = context->client,
				      .object = context->subdevice,
				      .command = SIM_CONTROL_BLOCK,
				      .params = address_of(&block),
				      .params_size = sizeof(block) };
	int error =
		rm_escape(context->ctl, NV_ESC_RM_CONTROL, &call, sizeof(call));

	CHECK_EQUAL(call.status, NV_OK);
	return error;
}

/* However it first heard of the loss, every other way must agree. */
static void __attribute__((noreturn)) confirm_loss(void)
{
	struct pollfd hang_up = { .fd = channel->context->ctl };

	application->told = tnr_now();
	CHECK_EQUAL(block_in_driver(channel->context, 0), -EIO);
	CHECK_EQUAL(poll(&hang_up, 1, -1), 1);
	CHECK(hang_up.revents & POLLHUP);
	channel_submit(channel);
	CHECK_EQUAL(channel_try_finish(channel), XID_GPU_LOST);
	exit(EXIT_GPU_LOST);
}

/* The naps are for the many other processes; they take no call to the driver. */
static void synchronize(void *gate)
{
	uint64_t submitted = channel_submit(channel);

	while (*channel->completed < submitted) {
		if (channel->notifier->status)
			confirm_loss();
		if (gate && application->stop)
			store64(gate, 1);
		case_sleep(NAP_MS);
	}
}

static void stay_idle(void)
{
	struct pollfd hang_up = { .fd = channel->context->ctl };

	application->busy = true;
	while (!application->stop)
		if (poll(&hang_up, 1, 200))
			confirm_loss();
}

static void stay_in_call(void)
{
	int error;

	application->busy = true;
	do
		error = block_in_driver(channel->context, 1000);
	while (!error && !application->stop);
	if (error) {
		CHECK_EQUAL(error, -EIO);
		confirm_loss();
	}
}

static void exit_on_sigbus(int number tnr_unused)
{
	application->told = tnr_now();
	_exit(EXIT_SIGBUS);
}

static void copy_there_and_back(size_t size, uint64_t seed)
{
	pattern_fill(source, size, seed);
	application->busy = true;
	push_copy(channel, video, source, size);
	push_copy(channel, target, video, size);
	synchronize(NULL);
	CHECK(pattern_holds(target, size, seed));
}

/* Only here are data pages touched, so only here may a SIGBUS come. */
static void stay_in_copy(void)
{
	uint64_t round = 0;

	signal(SIGBUS, exit_on_sigbus);
	do
		copy_there_and_back(application->copy_size, ++round);
	while (!application->stop);
}

static void stay_in_sync(void)
{
	void *gate = channel->context->semaphores.bytes;

	push_acquire(channel, gate, 1);
	channel_submit(channel);
	application->busy = true;
	synchronize(gate);
	CHECK(application->stop);
}

static void prepare(size_t size)
{
	channel = channel_open_first();
	source = buffer_alloc(channel->context, BUFFER_PINNED, size).bytes;
	video = buffer_alloc(channel->context, BUFFER_VIDEO, size).bytes;
	target = buffer_alloc(channel->context, BUFFER_PINNED, size).bytes;
	channel_submit(channel);
	channel_finish(channel);
}

void application_run(struct application *shared)
{
	static void (*const activities[])(void) = {
		[IDLE] = stay_idle,
		[IN_CALL] = stay_in_call,
		[IN_COPY] = stay_in_copy,
		[IN_SYNC] = stay_in_sync,
	};

	application = shared;
	prepare(application->copy_size);
	application->ready = true;
	CHECK(!sem_wait(&application->go));

	activities[application->activity]();
	CHECK_EQUAL(block_in_driver(channel->context, 0), 0);
	copy_there_and_back(64, 0);
	exit(EXIT_SUCCESS);
}
