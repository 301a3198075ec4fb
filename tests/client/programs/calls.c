/* SPDX-License-Identifier: MIT */
/* Calls as such: their sizes, pointers and descriptors, and what is refused. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/client/client.h"

#define BLOCKED_THREADS 4

static void check_scramble(const struct context *context, uint8_t *params,
			   size_t size)
{
	uint64_t seed = case_random();

	for (size_t i = 0; i < size; i++)
		params[i] = sim_pattern(seed, i);
	params[size] = 0x5a;
	CHECK_EQUAL(rm_control(context, context->subdevice,
			       SIM_CONTROL_SCRAMBLE, params, size),
		    NV_OK);
	for (size_t i = 0; i < size; i++)
		CHECK_EQUAL(params[i], (uint8_t)(sim_pattern(seed, i) + i + 1));
	CHECK_EQUAL(params[size], 0x5a);
}

static void control_of_size(int size)
{
	uint8_t *params = tnr_zalloc(size + 1);

	check_scramble(context_open_bare(0), params, size);
	free(params);
}

/* Copying the parameters takes faults that only the forwarder can serve. */
static void params_in_gpu_memory(int kind)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer buffer = buffer_alloc(context, kind, 4 * PAGE);

	push_fill(channel, buffer.bytes, buffer.size, 7);
	channel_finish(channel);
	CHECK_EQUAL(rm_control(context, context->subdevice,
			       SIM_CONTROL_SCRAMBLE, buffer.bytes, buffer.size),
		    NV_OK);
	for (size_t i = 0; i < buffer.size; i++)
		buffer.bytes[i] -= i + 1;
	CHECK(pattern_holds(buffer.bytes, buffer.size, 7));
}

static void list_in_two_calls(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	struct list_params params = { 0 };
	uint32_t classes[100] = { 0 };

	CHECK_EQUAL(rm_control(context, context->device, CONTROL_CLASS_LIST,
			       &params, sizeof(params)),
		    NV_OK);
	CHECK_EQUAL(params.list, 0);
	CHECK(params.count && params.count < ARRAY_SIZE(classes));

	params.list = address_of(classes);
	CHECK_EQUAL(rm_control(context, context->device, CONTROL_CLASS_LIST,
			       &params, sizeof(params)),
		    NV_OK);
	CHECK_EQUAL(params.list, address_of(classes));
	CHECK_EQUAL(classes[params.count - 1], CLASS_COMPUTE);
	CHECK_EQUAL(classes[params.count], 0);
}

static uint8_t *page_before_hole(void)
{
	uint8_t *page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED && !mprotect(page + PAGE, PAGE, PROT_NONE));
	return page;
}

/* The driver only reads the handles, so they may lie in read-only memory. */
static void two_lists(int variant tnr_unused)
{
	struct channel *first = channel_open_first();
	struct channel *second = channel_open(first->context);
	uint8_t *page = page_before_hole();
	uint32_t *handles = (uint32_t *)(page + PAGE) - 2, ids[2];
	struct channel_list params = { 2, 0, address_of(handles),
				       address_of(ids) };

	handles[0] = second->handle;
	handles[1] = first->handle;
	CHECK(!mprotect(page, PAGE, PROT_READ));
	CHECK_EQUAL(rm_control(first->context, first->context->device,
			       NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST, &params,
			       sizeof(params)),
		    NV_OK);
	CHECK_EQUAL(ids[0], second->submit_token & 0xfff);
	CHECK_EQUAL(ids[1], first->submit_token & 0xfff);
}

/* With an errno or with a status. */
static bool control_fails(const struct context *context, uint32_t command,
			  void *params, uint32_t size)
{
	struct nv_rm_control call = { .client = context->client,
				      .object = context->subdevice,
				      .command = command,
				      .params = address_of(params),
				      .params_size = size };

	return rm_escape(context->ctl, NV_ESC_RM_CONTROL, &call,
			 sizeof(call)) ||
	       call.status;
}

static void bad_pointers(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint8_t *page = page_before_hole(), *hole = page + PAGE;
	struct list_params list = { .count = 1, .list = address_of(hole) };
	struct buffer buffer;

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_CONTROL, hole,
			      sizeof(struct nv_rm_control)),
		    -EFAULT);
	CHECK(ioctl(context->uvm, COMMAND_CREATE_RANGE, hole) &&
	      errno == EFAULT);

	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, NULL, 8));
	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, hole, 8));
	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, hole - 4, 8));
	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, (void *)-8, 16));
	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, page, UINT32_MAX));

	CHECK(control_fails(context, CONTROL_MEMORY_INFO, &list, sizeof(list)));
	/* In 32 bits, this many elements have 8 bytes. */
	list = (struct list_params){ 0x20000001, 0, address_of(page) };
	CHECK(control_fails(context, CONTROL_MEMORY_INFO, &list, sizeof(list)));

	CHECK(!buffer_register(context, &buffer, page, 2 * PAGE));
	CHECK(!mprotect(page, PAGE, PROT_READ));
	CHECK(control_fails(context, SIM_CONTROL_SCRAMBLE, page, 8));
	CHECK(context_free_memory(context));
}

static void bad_descriptors(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	int gpu = open_gpu_node(context);
	int bad[] = { open("/dev/null", O_RDWR), 999, -1, context->uvm };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK(rm_escape(gpu, NV_ESC_REGISTER_FD, &bad[i], sizeof(int)));
	CHECK_EQUAL(rm_escape(gpu, NV_ESC_REGISTER_FD, &context->ctl,
			      sizeof(int)),
		    0);
}

/* No worker has such numbers, so one that is passed on unchanged shows. */
static void high_descriptors(int variant tnr_unused)
{
	int filler = open("/dev/null", O_RDWR);
	struct channel *channel;
	int copy;

	while (dup(filler) < 300)
		continue;
	channel = channel_open_first();
	copy = dup(channel->context->ctl);
	close(channel->context->ctl);
	channel->context->ctl = copy;
	channel_finish_asleep(channel, context_open_event(channel->context));
}

static void client_belongs_to_file(int variant tnr_unused)
{
	struct context *context = context_open_bare(0), other = *context;

	other.ctl = open_node("nvidiactl");
	CHECK_EQUAL(rm_free(&other, context->device, context->subdevice),
		    NV_ERR_INVALID_CLIENT);
	CHECK(context_free_memory(context));
}

static void short_alloc(int variant tnr_unused)
{
	uint32_t call[NV_SHORT_ALLOC_SIZE / 4] = { [7] = 0xdead };

	CHECK_EQUAL(rm_escape(open_node("nvidiactl"), NV_ESC_RM_ALLOC, call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call[NV_SHORT_ALLOC_STATUS_AT / 4], NV_OK);
	CHECK_EQUAL(call[2] >> 20, 0xc1d);
}

/* NVML shows the user what came back with the error. */
static void reply_with_error(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	struct {
		uint32_t command, reply;
		char version[64];
	} call = { .version = "1.2.3" };

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_CHECK_VERSION_STR, &call,
			      sizeof(call)),
		    -EINVAL);
	CHECK(!strcmp(call.version, context->version));
}

static void mapping_rules(int variant tnr_unused)
{
	struct context *context = context_open();
	struct nv_rm_map_memory call = { .client = context->client,
					 .device = context->device,
					 .memory = context->semaphores.handle,
					 .length = PAGE,
					 .fd = open_node("nvidiactl") };
	uint64_t *again;

	again = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, call.fd, 0);
	CHECK(again == MAP_FAILED && errno == EINVAL);

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_MAP_MEMORY, &call,
			 sizeof(call)));
	CHECK_EQUAL(call.status, NV_OK);
	CHECK(!rm_escape(context->ctl, NV_ESC_RM_MAP_MEMORY, &call,
			 sizeof(call)));
	CHECK_EQUAL(call.status, NV_ERR_STATE_IN_USE);

	again = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, call.fd, 0);
	CHECK(again != MAP_FAILED);
	store64(context->semaphores.bytes, 42);
	context_free_memory(context);
	CHECK_EQUAL(load64(again), 42);
}

static void shared_data(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t polled = 0;
	uint32_t handle = rm_alloc(context, context->subdevice,
				   RM_USER_SHARED_DATA, &polled,
				   sizeof(polled));
	const uint32_t *words =
		rm_map(context, handle, false, NULL, 0xa30, PROT_READ, NULL);

	CHECK_EQUAL(words[1], SIM_BAR1_SIZE / KIB);
}

static void out_of_memory(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };
	uint32_t handle;

	tnr_put64(params, MEMORY_SIZE_AT, 1ULL << 40);
	CHECK_EQUAL(rm_try_alloc(context, context->ctl, context->device,
				 NV01_MEMORY_LOCAL_USER, params, sizeof(params),
				 &handle),
		    NV_ERR_NO_MEMORY);
}

/* Its address space is asked for ahead, so an answer then waits in the session. */
static uint32_t try_system_memory(struct context *context, uint64_t size,
				  uint32_t *handle)
{
	uint8_t params[MEMORY_SIZE_AT + 8] = { 0 };

	tnr_put64(params, MEMORY_SIZE_AT, size);
	return rm_try_alloc(context, context->ctl, context->device,
			    NV01_MEMORY_SYSTEM, params, sizeof(params), handle);
}

static uint32_t alloc_system_memory(struct context *context)
{
	uint32_t handle;

	CHECK_EQUAL(try_system_memory(context, PAGE, &handle), NV_OK);
	return handle;
}

static void prefetch_serves_only_its_question(int variant tnr_unused)
{
	struct context *context = context_open_bare(0), other = *context;
	uint32_t memory = alloc_system_memory(context);

	CHECK_EQUAL(rm_address_space(context, memory, MAP_REFLECTED),
		    SPACE_VIDEO);
	memory = alloc_system_memory(context);
	CHECK_EQUAL(rm_address_space(context, memory + 1, MAP_USUAL), 0);

	other.ctl = open_node("nvidiactl");
	memory = alloc_system_memory(context);
	CHECK_EQUAL(rm_address_space(&other, memory, MAP_USUAL), 0);
}

static void prefetch_does_not_outlive_its_object(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t memory = alloc_system_memory(context);

	CHECK_EQUAL(rm_free(context, context->device, memory), NV_OK);
	CHECK_EQUAL(rm_address_space(context, memory, MAP_USUAL), 0);
}

static void prefetch_needs_success(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint32_t memory;

	CHECK(try_system_memory(context, 0, &memory));
	CHECK_EQUAL(rm_address_space(context, memory, MAP_USUAL), 0);
}

/* A preopened file must go when the application's last one does. */
static void preopened_file_is_closed(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	/* Each node is open once, and by a hint all but UVM are preopened too. */
	const uint64_t copies = 1 + case_has_hints(), files = 2 + 2 * copies;

	for (int i = 0; i < 10; i++)
		close(open_registered_node(context));
	while (context_usage(context).files != files)
		case_sleep(1);
	close(context->gpu);
	while (context_usage(context).files != files - copies)
		case_sleep(1);
}

/* Otherwise the GPU would take the worker's memory for the client's. */
static void no_pageable_access(int variant tnr_unused)
{
	struct context *context = context_open_bare(0);
	uint8_t possible = true;

	CHECK_EQUAL(uvm_call(context, context->uvm, COMMAND_PAGEABLE_ACCESS,
			     &possible, sizeof(possible)),
		    NV_OK);
	CHECK(!possible);
}

static void refuse_controls(const struct context *context)
{
	static const uint32_t commands[] = {
		0x20807777, /* in no table */
		0x2080ff01, /* for the firmware, and privileged */
		0x20800130, /* sets the compute mode */
	};
	uint64_t params = 0;
	struct nv_rm_control serialized = { context->client,
					    context->subdevice,
					    SIM_CONTROL_SCRAMBLE,
					    NV_CONTROL_FLAG_SERIALIZED,
					    address_of(&params),
					    sizeof(params),
					    0 };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		CHECK_EQUAL(rm_control(context, context->subdevice, commands[i],
				       &params, sizeof(params)),
			    NV_ERR_NOT_SUPPORTED);
	CHECK(rm_escape(context->ctl, NV_ESC_RM_CONTROL, &serialized,
			sizeof(serialized)) ||
	      serialized.status);
}

static void refuse_class(const struct context *context)
{
	struct nv_rm_alloc call = { .client = context->client,
				    .parent = context->device,
				    .class_id = 0x7777 };

	CHECK(!rm_escape(context->ctl, NV_ESC_RM_ALLOC, &call, sizeof(call)));
	CHECK_EQUAL(call.status, NV_ERR_NOT_SUPPORTED);
}

static void refuse_escapes(const struct context *context)
{
	uint32_t heap[46] = { context->client, context->device };
	const size_t status_at = 20, pin_function = 27;

	CHECK(rm_escape(context->ctl, 0x77, heap, 16));
	CHECK(rm_escape(context->ctl, NV_ESC_RM_FREE, heap, 12));
	heap[NV_HEAP_FUNCTION_AT / 4] = pin_function;
	CHECK(rm_escape(context->ctl, NV_ESC_RM_VID_HEAP_CONTROL, heap,
			sizeof(heap)) ||
	      heap[status_at / 4]);
}

static void refuse_uvm(const struct context *context)
{
	/* These three would reach the worker's own memory. */
	static const struct {
		uint32_t command, status_at;
	} commands[] = { { 62, 32 }, { 63, 32 }, { 71, 20 }, { 7777, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		uint8_t params[64] = { 0 };

		CHECK(ioctl(context->uvm, commands[i].command, params) ||
		      tnr_get32(params, commands[i].status_at));
	}
}

static void refused(int variant)
{
	static void (*const attempts[])(const struct context *) = {
		refuse_controls, refuse_class, refuse_escapes, refuse_uvm
	};
	struct context *context = context_open_bare(0);
	uint64_t before = context_usage(context).ioctls;

	attempts[variant](context);
	/* Only the question itself has reached the driver. */
	CHECK_EQUAL(context_usage(context).ioctls - before, 1);
}

static bool block_in_driver(const struct context *context,
			    uint32_t milliseconds)
{
	struct sim_block params = { .milliseconds = milliseconds };

	CHECK_EQUAL(rm_control(context, context->subdevice, SIM_CONTROL_BLOCK,
			       &params, sizeof(params)),
		    NV_OK);
	return params.unblocked;
}

static void *block_until_told(void *context)
{
	CHECK(block_in_driver(context, 50000));
	return NULL;
}

static void others_run_while_blocked(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	pthread_t threads[BLOCKED_THREADS];
	struct buffer data;

	for (int i = 0; i < BLOCKED_THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, block_until_told,
				      context));
	while (context_usage(context).blocked < BLOCKED_THREADS)
		case_sleep(1);

	data = buffer_alloc(context, BUFFER_PINNED, 8 * PAGE);
	push_fill(channel, data.bytes, data.size, 3);
	channel_finish_asleep(channel, context_open_event(context));
	CHECK(pattern_holds(data.bytes, data.size, 3));

	CHECK_EQUAL(rm_control(context, context->subdevice, SIM_CONTROL_UNBLOCK,
			       NULL, 0),
		    NV_OK);
	for (int i = 0; i < BLOCKED_THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void ignore_signal(int number tnr_unused)
{
}

/* An allocation or a free that ran twice would fail the second time. */
static void signals_restart_nothing(int flags)
{
	struct sigaction action = { .sa_handler = ignore_signal,
				    .sa_flags = flags };
	const struct itimerval often = { { 0, 1000 }, { 0, 1000 } };
	struct context *context = context_open();
	uint64_t before;

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int i = 0; i < 20; i++) {
		struct buffer buffer = buffer_alloc(
			context, i % 2 ? BUFFER_CACHED : BUFFER_PINNED, PAGE);

		store64(buffer.bytes, i);
		buffer_free(context, &buffer);
	}
	before = context_usage(context).ioctls;
	CHECK(!block_in_driver(context, 50));
	CHECK_EQUAL(context_usage(context).ioctls - before, 2);
}

const struct test_case test_cases[] = {
	{ "control-1-byte", control_of_size, 1 },
	{ "control-67396-bytes", control_of_size, 67396 },
	{ "control-in-pinned-memory", params_in_gpu_memory, BUFFER_PINNED },
	{ "control-in-managed-memory", params_in_gpu_memory, BUFFER_MANAGED },
	{ "pointer-to-list", list_in_two_calls, 0 },
	{ "pointer-to-two-lists", two_lists, 0 },
	{ "pointer-bad", bad_pointers, 0 },
	{ "descriptor-bad", bad_descriptors, 0 },
	{ "descriptor-high", high_descriptors, 0 },
	{ "descriptor-owns-client", client_belongs_to_file, 0 },
	{ "short-alloc", short_alloc, 0 },
	{ "reply-with-error", reply_with_error, 0 },
	{ "mapping-rules", mapping_rules, 0 },
	{ "shared-data", shared_data, 0 },
	{ "out-of-memory", out_of_memory, 0 },
	{ "prefetch-other-question", prefetch_serves_only_its_question, 0 },
	{ "prefetch-after-free", prefetch_does_not_outlive_its_object, 0 },
	{ "prefetch-after-failure", prefetch_needs_success, 0 },
	{ "preopened-file", preopened_file_is_closed, 0 },
	{ "no-pageable-access", no_pageable_access, 0 },
	{ "refused-controls", refused, 0 },
	{ "refused-class", refused, 1 },
	{ "refused-escapes", refused, 2 },
	{ "refused-uvm", refused, 3 },
	{ "blocked-call", others_run_while_blocked, 0 },
	{ "signals-plain", signals_restart_nothing, 0 },
	{ "signals-restarting", signals_restart_nothing, SA_RESTART },
	{ 0 },
};
