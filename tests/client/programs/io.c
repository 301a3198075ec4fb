/* SPDX-License-Identifier: MIT */
/* I/O that pins GPU-shared memory, and so reads and writes it with no fault. */
#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/client/client.h"

#define PARTS 4
#define PART_SIZE (port_size(MIB))
#define SIZE (PARTS * PART_SIZE)
/* Longer than a first lease. */
#define PAUSE_MS 30

enum way {
	URING,
	FIXED,
	LIBAIO,
	POSIX
};

#define VARIANT(way, kind) ((way) << 8 | (kind))

static struct channel *channel;
static struct buffer buffer;
static struct io_uring ring;
static int file;

static void pass_over(const char *reason)
{
	case_note("not run: %s", reason);
	exit(EXIT_SUCCESS);
}

/* Under "run" that takes a privileged userfaultfd. */
static bool kernel_waits_for_pages(void)
{
	struct buffer fresh =
		buffer_alloc(channel->context, BUFFER_PINNED, PAGE);

	return syscall(SYS_getrandom, fresh.bytes, 8, 0) == 8;
}

/* The file holds the patterns 0 and 1. */
static void start(enum way way, enum buffer_kind kind, int flags)
{
	uint8_t *bytes = aligned_alloc(PAGE, SIZE);
	int error;

	file = open(getenv("TNR_SCRATCH") ?: "/var/tmp",
		    O_TMPFILE | O_RDWR | flags, 0600);
	CHECK(file >= 0);
	for (uint64_t seed = 0; seed < 2; seed++) {
		pattern_fill(bytes, SIZE, seed);
		CHECK_EQUAL(pwrite(file, bytes, SIZE, seed * SIZE), SIZE);
	}
	free(bytes);
	channel = channel_open_first();
	buffer = buffer_alloc(channel->context, kind, SIZE);
	if (way != URING && way != FIXED)
		return;

	if (io_uring_queue_init(PARTS, &ring, 0))
		pass_over("there is no io_uring");
	if (!kernel_waits_for_pages())
		pass_over("io_uring gets EFAULT for pages that are not there");
	if (way != FIXED)
		return;
	error = io_uring_register_buffers(
		&ring, &(struct iovec){ buffer.bytes, SIZE }, 1);
	if (error == -EFAULT && !strcmp(getenv("TNR_PORT") ?: "", "module"))
		pass_over("this kernel refuses a lasting pin, with EFAULT");
	/* Before Linux 6.5 a buffer must be of one anonymous or tmpfs mapping. */
	if (error == -EOPNOTSUPP || error == -EINVAL)
		pass_over("this kernel's io_uring refuses such a buffer");
	CHECK_EQUAL(error, 0);
}

static void by_uring(bool fixed, bool write, off_t offset)
{
	static const int opcodes[2][2] = {
		{ IORING_OP_READ, IORING_OP_WRITE },
		{ IORING_OP_READ_FIXED, IORING_OP_WRITE_FIXED },
	};
	struct io_uring_cqe *cqe;

	for (size_t at = 0; at < SIZE; at += PART_SIZE)
		io_uring_prep_rw(opcodes[fixed][write], io_uring_get_sqe(&ring),
				 file, buffer.bytes + at, PART_SIZE,
				 offset + at);
	CHECK_EQUAL(io_uring_submit(&ring), PARTS);
	for (int i = 0; i < PARTS; i++) {
		while (io_uring_wait_cqe(&ring, &cqe))
			continue;
		CHECK_EQUAL(cqe->res, PART_SIZE);
		io_uring_cqe_seen(&ring, cqe);
	}
}

static void by_libaio(bool write, off_t offset)
{
	struct iocb blocks[PARTS], *list[PARTS];
	static aio_context_t context;
	struct io_event event;

	CHECK(context || !syscall(SYS_io_setup, PARTS, &context));
	for (size_t i = 0; i < PARTS; i++) {
		blocks[i] = (struct iocb){
			.aio_fildes = file,
			.aio_lio_opcode = write ? IOCB_CMD_PWRITE :
						  IOCB_CMD_PREAD,
			.aio_buf = address_of(buffer.bytes + i * PART_SIZE),
			.aio_nbytes = PART_SIZE,
			.aio_offset = offset + i * PART_SIZE,
		};
		list[i] = &blocks[i];
	}
	CHECK_EQUAL(syscall(SYS_io_submit, context, PARTS, list), PARTS);
	for (int i = 0; i < PARTS; i++) {
		CHECK_EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event,
				    NULL),
			    1);
		CHECK_EQUAL(event.res, PART_SIZE);
	}
}

static void by_posix(bool write, off_t offset)
{
	struct aiocb block = { .aio_fildes = file,
			       .aio_buf = buffer.bytes,
			       .aio_nbytes = SIZE,
			       .aio_offset = offset,
			       .aio_sigevent.sigev_notify = SIGEV_NONE };
	const struct aiocb *list = &block;

	CHECK(!(write ? aio_write(&block) : aio_read(&block)));
	while (aio_error(&block) == EINPROGRESS)
		aio_suspend(&list, 1, NULL);
	CHECK_EQUAL(aio_return(&block), SIZE);
}

static void transfer(enum way way, bool write, off_t offset)
{
	if (way == LIBAIO)
		by_libaio(write, offset);
	else if (way == POSIX)
		by_posix(write, offset);
	else
		by_uring(way == FIXED, write, offset);
}

static void file_to_gpu(int variant)
{
	start(variant >> 8, variant & 0xff, O_DIRECT);
	for (uint64_t round = 0; round < port_rounds(4); round++) {
		transfer(variant >> 8, false, round % 2 * SIZE);
		CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE,
					   round % 2));
		CHECK(pattern_holds(buffer.bytes, SIZE, round % 2));
		case_sleep(PAUSE_MS);
	}
}

static void gpu_to_file(int variant)
{
	uint8_t *bytes = aligned_alloc(PAGE, SIZE);

	start(variant >> 8, variant & 0xff, O_DIRECT);
	for (uint64_t seed = 2; seed < 2 + port_rounds(4); seed++) {
		case_sleep(seed % 2 * PAUSE_MS);
		push_fill(channel, buffer.bytes, SIZE, seed);
		channel_finish(channel);
		transfer(variant >> 8, true, 0);
		CHECK_EQUAL(pread(file, bytes, SIZE, 0), SIZE);
		CHECK(pattern_holds(bytes, SIZE, seed));
	}
	free(bytes);
}

/* A page that stays dirty is compared without end, which this process pays for. */
static void rests_afterwards(int way)
{
	uint64_t used;

	start(way, BUFFER_PINNED, O_DIRECT);
	transfer(way, false, 0);
	CHECK(channel_sees_pattern(channel, buffer.bytes, SIZE, 0));
	for (int tries = 0; tries < 20; tries++) {
		used = tnr_time_by(CLOCK_PROCESS_CPUTIME_ID);
		case_sleep(250);
		used = tnr_time_by(CLOCK_PROCESS_CPUTIME_ID) - used;
		if (used < TNR_MS)
			return;
	}
	FAIL("it still takes %llu us of each 250 ms", used / TNR_US);
}

/* clang-format off */
#define KIND_CASES(name, run, way)                                  \
	{ name "-pinned", run, VARIANT(way, BUFFER_PINNED) },       \
	{ name "-managed", run, VARIANT(way, BUFFER_MANAGED) },     \
	{ name "-heap", run, VARIANT(way, BUFFER_HEAP) }
/* clang-format on */

const struct test_case test_cases[] = {
	KIND_CASES("read-uring", file_to_gpu, URING),
	KIND_CASES("read-fixed", file_to_gpu, FIXED),
	KIND_CASES("read-libaio", file_to_gpu, LIBAIO),
	KIND_CASES("read-posix", file_to_gpu, POSIX),
	KIND_CASES("write-uring", gpu_to_file, URING),
	KIND_CASES("write-fixed", gpu_to_file, FIXED),
	KIND_CASES("write-libaio", gpu_to_file, LIBAIO),
	KIND_CASES("write-posix", gpu_to_file, POSIX),
	{ "rest-uring", rests_afterwards, URING },
	{ "rest-libaio", rests_afterwards, LIBAIO },
	{ "rest-posix", rests_afterwards, POSIX },
	{ 0 },
};
