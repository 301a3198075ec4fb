// SPDX-License-Identifier: MIT
/*
 * A long job on the simulator, with state in video memory and in pinned memory. It
 * takes one order a line, and answers each with a line that starts with "ok" or
 * "no". A wrong value ends it.
 *
 *	work		checks all its state, and changes it
 *	touch		checks and changes pinned memory, with no CUDA call
 *	ring		from now on changes it through a fixed buffer of io_uring
 *	take MIB	allocates video memory
 *	spread		allocates some on the second GPU
 *	managed, share	do what keeps a process from moving
 *	spoil		makes the next restore fail
 *	stall		makes it wait for ever, as libcuda does for a GPU that is lost
 *	grow		makes it take 60 MiB more than was foreseen
 */
#include "cli/move/agent.h"
#include "lib/io/local.h"
#include "tests/client/client.h"
#include "tests/move/mock.h"

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE (256 * KIB)
#define MAX_FD 256

/* As libcuda's, it is held by the checkpoint's thread from the lock on. */
static pthread_rwlock_t api_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct channel *channel;
/* As cuInit() leaves each GPU that is not used. */
static struct context *idle;
static struct buffer video, by_gpu, by_cpu;
static uint64_t gpu_seed, cpu_seed;
static uint8_t saved_video[SIZE], uuid[16];
static struct io_uring ring;
static atomic_bool spoiled, stalled, grown;

static void copy(void *target, const void *source)
{
	push_copy(channel, target, source, SIZE);
	channel_finish(channel);
}

static void set_video(const void *bytes)
{
	struct buffer staging =
		buffer_alloc(channel->context, BUFFER_PINNED, SIZE);

	video = buffer_alloc(channel->context, BUFFER_VIDEO, SIZE);
	memcpy(staging.bytes, bytes, SIZE);
	copy(video.bytes, staging.bytes);
	buffer_free(channel->context, &staging);
}

static bool take(struct context *context, size_t size)
{
	uint8_t params[NV_MEMORY_SIZE_AT + 8] = { 0 };
	uint32_t handle;

	tnr_put32(params, NV_MEMORY_ATTR_AT, NV_ATTR_NONCONTIGUOUS);
	tnr_put64(params, NV_MEMORY_SIZE_AT, size);
	return !rm_try_alloc(context, context->ctl, context->device,
			     NV01_MEMORY_LOCAL_USER, params, sizeof(params),
			     &handle);
}

static void close_gpu(const struct context *context)
{
	const struct buffer *mapped[] = { &context->rings, &context->pushbuffer,
					  &context->semaphores,
					  &context->counters };
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(mapped); i++)
		munmap(mapped[i]->bytes, mapped[i]->size);
	munmap((void *)context->registers, 64 * KIB);
	munmap((char *)context->doorbell - NV_USERMODE_DOORBELL, 64 * KIB);
	munmap((void *)channel->notifier, PAGE);
	CHECK_EQUAL(rm_free(context, context->client, context->client), NV_OK);
	for (int fd = STDERR_FILENO + 1; fd < MAX_FD; fd++)
		if (!fstat(fd, &status) && S_ISCHR(status.st_mode))
			close(fd);
}

/* Pinned memory stays mapped, and what the GPU wrote there is not read. */
static void checkpoint(void)
{
	struct buffer staging =
		buffer_alloc(channel->context, BUFFER_PINNED, SIZE);

	copy(staging.bytes, video.bytes);
	memcpy(saved_video, staging.bytes, SIZE);
	buffer_free(channel->context, &staging);
	close_gpu(channel->context);
}

static int find_gpu(const uint8_t *wanted)
{
	int found = -1;

	for (unsigned int i = 0; i < count_gpus(); i++) {
		struct context *context = context_open_bare(i);

		if (!memcmp(context->uuid, wanted, sizeof(uuid)))
			found = i;
		tnr_local_close((int[]){ context->gpu, context->uvm,
					 context->uvm_mm, context->ctl },
				4);
	}
	return found;
}

static int restore(const struct mock_message *message)
{
	const int index = find_gpu(message->pair_count ? message->new : uuid);

	if (index < 0 ||
	    (message->pair_count && memcmp(message->old, uuid, sizeof(uuid))))
		return MOCK_INVALID_VALUE;
	if (atomic_exchange(&spoiled, false))
		return MOCK_OUT_OF_MEMORY;
	channel = channel_open(context_open_on(index));
	memcpy(uuid, channel->context->uuid, sizeof(uuid));
	CHECK(buffer_register(channel->context, &by_gpu, by_gpu.bytes, SIZE));
	CHECK(buffer_register(channel->context, &by_cpu, by_cpu.bytes, SIZE));
	while (stalled)
		pause();
	set_video(saved_video);
	CHECK(!atomic_exchange(&grown, false) ||
	      take(channel->context, 60 * MIB));
	return 0;
}

static void step(struct mock_message *message)
{
	static const uint32_t changes[][2] = {
		[TNR_AGENT_LOCK] = { TNR_CUDA_RUNNING, TNR_CUDA_LOCKED },
		[TNR_AGENT_CHECKPOINT] = { TNR_CUDA_LOCKED,
					   TNR_CUDA_CHECKPOINTED },
		[TNR_AGENT_RESTORE] = { TNR_CUDA_CHECKPOINTED,
					TNR_CUDA_LOCKED },
		[TNR_AGENT_UNLOCK] = { TNR_CUDA_LOCKED, TNR_CUDA_RUNNING },
	};
	static uint32_t state;
	const uint32_t verb = message->verb;

	message->result = 0;
	if (verb != TNR_AGENT_LOOK && state != changes[verb][0])
		message->result = MOCK_ILLEGAL_STATE;
	else if (verb == TNR_AGENT_LOCK)
		pthread_rwlock_wrlock(&api_lock);
	else if (verb == TNR_AGENT_CHECKPOINT)
		checkpoint();
	else if (verb == TNR_AGENT_RESTORE)
		message->result = restore(message);
	else if (verb == TNR_AGENT_UNLOCK)
		pthread_rwlock_unlock(&api_lock);
	if (verb != TNR_AGENT_LOOK && !message->result)
		state = changes[verb][1];
	message->state = state;
	message->thread = syscall(SYS_gettid);
}

static void *serve_checkpoints(void *listener)
{
	struct mock_message message;

	while (poll(listener, 1, -1) > 0) {
		int asker = tnr_local_accept(((struct pollfd *)listener)->fd,
					     geteuid(), NULL);

		if (tnr_local_receive(asker, &message, sizeof(message), NULL, 0,
				      0) > 0) {
			step(&message);
			tnr_local_send(asker, &message, sizeof(message), NULL,
				       0);
		}
		tnr_local_close(&asker, 1);
	}
	return NULL;
}

static void open_ring(void)
{
	CHECK(!io_uring_queue_init(2, &ring, 0));
	CHECK(!io_uring_register_buffers(
		&ring, &(struct iovec){ by_cpu.bytes, SIZE }, 1));
}

static void fill_by_ring(void)
{
	static uint8_t bytes[SIZE];
	const int file = memfd_create("pattern", 0);
	struct io_uring_cqe *done;

	pattern_fill(bytes, SIZE, ++cpu_seed);
	CHECK_EQUAL(write(file, bytes, SIZE), SIZE);
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), file, by_cpu.bytes,
				 SIZE, 0, 0);
	CHECK(io_uring_submit(&ring) == 1 && !io_uring_wait_cqe(&ring, &done));
	CHECK_EQUAL(done->res, SIZE);
	io_uring_cqe_seen(&ring, done);
	close(file);
}

static void touch(void)
{
	CHECK(pattern_holds(by_gpu.bytes, SIZE, gpu_seed));
	if (ring.ring_fd) {
		fill_by_ring();
		return;
	}
	CHECK(pattern_holds(by_cpu.bytes, SIZE, cpu_seed));
	pattern_fill(by_cpu.bytes, SIZE, ++cpu_seed);
}

static void fill(void)
{
	push_fill(channel, video.bytes, SIZE, ++gpu_seed);
	copy(by_gpu.bytes, video.bytes);
}

static void work(void)
{
	CHECK(channel_sees_pattern(channel, video.bytes, SIZE, gpu_seed));
	CHECK(channel_sees_pattern(channel, by_gpu.bytes, SIZE, gpu_seed));
	CHECK(channel_sees_pattern(channel, by_cpu.bytes, SIZE, cpu_seed));
	touch();
	CHECK(channel_sees_pattern(channel, by_cpu.bytes, SIZE, cpu_seed));
	fill();
}

static void share(void)
{
	const struct context *context = channel->context;
	uint32_t call[] = {
		context->client, video.handle, context->client, 1, 1, 0
	};

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_SHARE, call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call[5], NV_OK);
}

static bool call_cuda(const char *order)
{
	bool done = true;

	pthread_rwlock_wrlock(&api_lock);
	if (!strcmp(order, "work\n"))
		work();
	else if (!strcmp(order, "managed\n"))
		buffer_alloc(channel->context, BUFFER_MANAGED, PAGE);
	else if (!strcmp(order, "spread\n"))
		done = take(idle, MIB);
	else if (!strcmp(order, "share\n"))
		share();
	else
		done = take(channel->context,
			    strtoul(order + strlen("take"), NULL, 10) * MIB);
	pthread_rwlock_unlock(&api_lock);
	return done;
}

static void run(int variant tnr_unused)
{
	tnr_scoped char *name = tnr_format(MOCK_NAME, getpid());
	struct pollfd listener = { tnr_local_listen(name), .events = POLLIN };
	pthread_t thread;
	char order[64];

	channel = channel_open_first();
	memcpy(uuid, channel->context->uuid, sizeof(uuid));
	if (count_gpus() > 1)
		idle = context_open_bare(1);
	video = buffer_alloc(channel->context, BUFFER_VIDEO, SIZE);
	by_gpu = buffer_alloc(channel->context, BUFFER_PINNED, SIZE);
	by_cpu = buffer_alloc(channel->context, BUFFER_PINNED, SIZE);
	pattern_fill(by_cpu.bytes, SIZE, cpu_seed);
	fill();
	CHECK(!pthread_create(&thread, NULL, serve_checkpoints, &listener));

	dprintf(STDOUT_FILENO, "ok %d\n", getpid());
	while (fgets(order, sizeof(order), stdin)) {
		bool done = true;

		if (!strcmp(order, "touch\n"))
			touch();
		else if (!strcmp(order, "ring\n"))
			open_ring();
		else if (!strcmp(order, "spoil\n"))
			spoiled = true;
		else if (!strcmp(order, "stall\n"))
			stalled = true;
		else if (!strcmp(order, "grow\n"))
			grown = true;
		else
			done = call_cuda(order);
		dprintf(STDOUT_FILENO, "%s\n", done ? "ok" : "no");
	}
}

const struct test_case test_cases[] = { { "job", run, 0 }, {} };
