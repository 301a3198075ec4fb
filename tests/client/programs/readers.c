/* SPDX-License-Identifier: MIT */
/* Reads that pin GPU-shared memory with no sign of it in a call to libc. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "forwarder/preload/hook.h"
#include "tests/client/client.h"

/* Longer than a first lease. */
#define FUSE_DELAY_MS 40
/* Any mount point will do, in a namespace of its own. */
#define FUSE_PATH "/etc/passwd"

enum way {
	LIBC,
	RAW,
	RAW_VECTOR,
	RAW_AIO,
	URING,
	STRANGER
};

#define VARIANT(way, kind) ((way) << 8 | (kind))

static size_t size;
static int file;
static struct buffer buffer;
static struct peer stranger;
static atomic_bool done;

/* exit() would take the GPU from under the thread that launches. */
static void pass_over(const char *reason)
{
	case_note("not run: %s", reason);
	fflush(NULL);
	_exit(EXIT_SUCCESS);
}

/* ---- Files. Each holds the patterns 0 and 1. ---- */

static uint8_t *make_content(void)
{
	uint8_t *content = aligned_alloc(PAGE, 2 * size);

	pattern_fill(content, size, 0);
	pattern_fill(content + size, size, 1);
	return content;
}

static void open_on_disk(void)
{
	uint8_t *content;

	size = port_size(4 * MIB);
	content = make_content();
	file = open(getenv("TNR_SCRATCH") ?: "/var/tmp",
		    O_TMPFILE | O_RDWR | O_DIRECT, 0600);
	CHECK_EQUAL(pwrite(file, content, 2 * size, 0), 2 * size);
	free(content);
}

static void answer(int device, const struct fuse_in_header *request, int error,
		   const void *body, size_t length)
{
	struct fuse_out_header header = { sizeof(header) + length, -error,
					  request->unique };
	const struct iovec parts[] = { { &header, sizeof(header) },
				       { (void *)body, length } };

	CHECK_EQUAL(writev(device, parts, ARRAY_SIZE(parts)), header.len);
}

/* As with object stores, the file system chooses direct I/O, not the reader. */
static void serve_fuse(int socket tnr_unused, void *argument)
{
	const struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION,
					    .minor = FUSE_KERNEL_MINOR_VERSION,
					    .flags = FUSE_ASYNC_DIO };
	const struct fuse_open_out opened = { .open_flags = FOPEN_DIRECT_IO };
	const struct fuse_attr_out status = { .attr = { .mode = S_IFREG | 0444,
							.size = 2 * size } };
	const uint8_t *content = make_content();
	const int device = *(int *)argument;
	static union {
		struct {
			struct fuse_in_header header;
			struct fuse_read_in read;
		};
		char room[FUSE_MIN_READ_BUFFER];
	} in;

	while (read(device, &in, sizeof(in)) > 0) {
		switch (in.header.opcode) {
		case FUSE_INIT:
			answer(device, &in.header, 0, &init, sizeof(init));
			break;
		case FUSE_GETATTR:
			answer(device, &in.header, 0, &status, sizeof(status));
			break;
		case FUSE_OPEN:
			answer(device, &in.header, 0, &opened, sizeof(opened));
			break;
		case FUSE_READ:
			case_sleep(FUSE_DELAY_MS);
			answer(device, &in.header, 0, content + in.read.offset,
			       in.read.size);
			break;
		default:
			answer(device, &in.header, ENOSYS, NULL, 0);
		}
	}
}

static void mount_fuse(void)
{
	int device = open("/dev/fuse", O_RDWR);
	char options[80];

	size = 4 * PAGE;
	snprintf(options, sizeof(options),
		 "fd=%d,rootmode=%o,user_id=0,group_id=0", device, S_IFREG);
	if (device < 0 || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("slow", FUSE_PATH, "fuse.slow", 0, options))
		pass_over("FUSE cannot be mounted");
	peer_start(serve_fuse, &device);
	close(device);
}

/* ---- Ways to read. Each returns the count, or a negative errno. ---- */

static long by_raw_aio(off_t offset)
{
	struct iocb block = { .aio_fildes = file,
			      .aio_lio_opcode = IOCB_CMD_PREAD,
			      .aio_buf = address_of(buffer.bytes),
			      .aio_nbytes = size,
			      .aio_offset = offset };
	struct iocb *list = &block;
	static aio_context_t context;
	struct io_event event = { 0 };

	CHECK(context || !tnr_syscall(SYS_io_setup, 1, &context));
	CHECK_EQUAL(tnr_syscall(SYS_io_submit, context, 1, &list), 1);
	CHECK_EQUAL(tnr_syscall(SYS_io_getevents, context, 1, 1, &event), 1);
	return event.res;
}

static long by_uring(off_t offset)
{
	static struct io_uring ring;
	struct io_uring_cqe *cqe;
	long result;

	if (!ring.ring_fd && io_uring_queue_init(1, &ring, 0))
		pass_over("there is no io_uring");
	io_uring_prep_read(io_uring_get_sqe(&ring), file, buffer.bytes, size,
			   offset);
	CHECK_EQUAL(io_uring_submit(&ring), 1);
	while (io_uring_wait_cqe(&ring, &cqe))
		continue;
	result = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	return result;
}

/* As MPI's ranks write into each other on one machine. */
static void write_on_request(int socket, void *argument tnr_unused)
{
	uint8_t *content = make_content();

	for (;;) {
		const struct iovec to = { (void *)peer_receive(socket), size };
		const struct iovec from = { content + peer_receive(socket),
					    size };
		long result = process_vm_writev(getppid(), &from, 1, &to, 1, 0);

		peer_send(socket, result < 0 ? -errno : result);
	}
}

static long by_stranger(off_t offset)
{
	long result;

	peer_send(stranger.socket, address_of(buffer.bytes));
	peer_send(stranger.socket, offset);
	result = peer_receive(stranger.socket);
	if (result == -EPERM)
		pass_over("no process may write into its parent");
	return result;
}

static long read_once(enum way way, off_t offset)
{
	const struct iovec whole = { buffer.bytes, size };

	switch (way) {
	case LIBC:
		return pread(file, buffer.bytes, size, offset);
	case RAW:
		return tnr_syscall(SYS_pread64, file, buffer.bytes, size,
				   offset);
	case RAW_VECTOR:
		return tnr_syscall(SYS_preadv, file, &whole, 1, offset, 0);
	case RAW_AIO:
		return by_raw_aio(offset);
	case STRANGER:
		return by_stranger(offset);
	default:
		return by_uring(offset);
	}
}

/* Unless the kernel can wait for pages, it gets only those just written. */
static void read_whole(enum way way, off_t offset)
{
	for (int tries = 0; tries < 100; tries++) {
		long result;

		if (way != STRANGER)
			memset(buffer.bytes, 0xee, size);
		result = read_once(way, offset);
		if (result == (long)size)
			return;
		CHECK(way != LIBC && (result > 0 || result == -EFAULT));
	}
	pass_over("such a read gets EFAULT here");
}

/* ---- Cases ---- */

/* Each launch ends the CPU's leases. */
static void *keep_launching(void *argument)
{
	struct channel *channel = channel_open(argument);
	struct buffer video = buffer_alloc(argument, BUFFER_VIDEO, PAGE);

	while (!done) {
		push_fill(channel, video.bytes, PAGE, 0);
		channel_finish(channel);
		case_sleep(case_random() % 3);
	}
	return NULL;
}

static void read_rounds(struct channel *channel, enum way way, uint64_t rounds)
{
	pthread_t launcher;

	CHECK(!pthread_create(&launcher, NULL, keep_launching,
			      channel->context));
	for (uint64_t round = 0; round < rounds; round++) {
		read_whole(way, round % 2 * size);
		CHECK(channel_sees_pattern(channel, buffer.bytes, size,
					   round % 2));
		CHECK(pattern_holds(buffer.bytes, size, round % 2));
	}
	done = true;
	pthread_join(launcher, NULL);
}

static void from_disk(int variant)
{
	struct channel *channel = channel_open_first();

	open_on_disk();
	buffer = buffer_alloc(channel->context, variant & 0xff, size);
	read_rounds(channel, variant >> 8, port_rounds(20));
}

static void from_fuse(int variant)
{
	struct channel *channel;

	mount_fuse();
	channel = channel_open_first();
	buffer = buffer_alloc(channel->context, variant & 0xff, size);
	file = open(FUSE_PATH, O_RDONLY);
	CHECK_EQUAL(lseek(file, 0, SEEK_END), 2 * size);
	read_rounds(channel, variant >> 8, 4);
	close(file);
}

static void from_another_process(int kind)
{
	struct channel *channel;

	size = port_size(4 * MIB);
	stranger = peer_start(write_on_request, NULL);
	channel = channel_open_first();
	buffer = buffer_alloc(channel->context, kind, size);
	read_rounds(channel, STRANGER, port_rounds(20));
	peer_kill(&stranger);
}

static void *spin(void *argument tnr_unused)
{
	while (!done)
		continue;
	return NULL;
}

/* A thread that only computes must not keep pages dirty, nor leave memory in place. */
static void beside_a_spinner(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	pthread_t spinner;
	clockid_t spun;

	open_on_disk();
	CHECK(!pthread_create(&spinner, NULL, spin, NULL));
	CHECK(!pthread_getcpuclockid(spinner, &spun));
	buffer = buffer_alloc(channel->context, BUFFER_HEAP, size);
	pattern_fill(buffer.bytes, size, 2);
	CHECK(channel_sees_pattern(channel, buffer.bytes, size, 2));
	for (int tries = 0; tries < 20; tries++) {
		int64_t used = tnr_time_by(spun) -
			       tnr_time_by(CLOCK_PROCESS_CPUTIME_ID);

		case_sleep(250);
		used += tnr_time_by(CLOCK_PROCESS_CPUTIME_ID) -
			tnr_time_by(spun);
		if (used < (int64_t)TNR_MS)
			return;
	}
	FAIL("the other threads never rest");
}

const struct test_case test_cases[] = {
	{ "disk-raw-pinned", from_disk, VARIANT(RAW, BUFFER_PINNED) },
	{ "disk-raw-managed", from_disk, VARIANT(RAW, BUFFER_MANAGED) },
	{ "disk-raw-heap", from_disk, VARIANT(RAW, BUFFER_HEAP) },
	{ "disk-raw-vector", from_disk, VARIANT(RAW_VECTOR, BUFFER_PINNED) },
	{ "disk-raw-aio", from_disk, VARIANT(RAW_AIO, BUFFER_PINNED) },
	{ "fuse-libc-pinned", from_fuse, VARIANT(LIBC, BUFFER_PINNED) },
	{ "fuse-libc-heap", from_fuse, VARIANT(LIBC, BUFFER_HEAP) },
	{ "fuse-raw", from_fuse, VARIANT(RAW, BUFFER_PINNED) },
	{ "fuse-raw-vector", from_fuse, VARIANT(RAW_VECTOR, BUFFER_PINNED) },
	{ "fuse-raw-aio", from_fuse, VARIANT(RAW_AIO, BUFFER_PINNED) },
	{ "fuse-uring", from_fuse, VARIANT(URING, BUFFER_PINNED) },
	{ "process-pinned", from_another_process, BUFFER_PINNED },
	{ "process-heap", from_another_process, BUFFER_HEAP },
	{ "rest-beside-a-spinner", beside_a_spinner, 0 },
	{ 0 },
};
