// SPDX-License-Identifier: MIT
/* What the preload port knows of I/O that pins its pages, under any guard. */
#include "tests/host/preload/pages.h"

#include <aio.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <poll.h>

#define PAGES 8UL

static struct io_uring ring;

static bool protect_page(uint64_t memory, uint64_t page, enum tnr_access access)
{
	return TELL(ctl, PROTECT, memory, page, 1, .value = access).value;
}

static bool is_held(const struct region *region)
{
	protect(region, TNR_ACCESS_WRITE);
	return protect(region, TNR_ACCESS_READ);
}

/* Beside a direct file, this thread must first show that it is in no read. */
static bool comes_free(uint64_t memory, uint64_t count, enum tnr_access access)
{
	for (int tries = 0; tries < 1000; tries++) {
		if (!TELL(ctl, PROTECT, memory, 0, count, .value = access).value)
			return true;
		case_dawdle(10000);
	}
	return false;
}

static bool stays_held(const struct region *region)
{
	for (int tries = 0; tries < 20; tries++) {
		if (!protect(region, TNR_ACCESS_READ))
			return false;
		case_dawdle(10000);
	}
	return true;
}

/* Without io_uring there is nothing to test. */
static void open_ring(void)
{
	if (io_uring_queue_init(8, &ring, 0))
		exit(EXIT_SUCCESS);
}

static void register_buffer(void *bytes, uint64_t pages)
{
	CHECK_EQUAL(io_uring_register_buffers(
			    &ring, &(struct iovec){ bytes, pages * PAGE }, 1),
		    0);
}

/* Its pages are numbered from 500. */
static int open_numbered(int flags)
{
	int fd = open("/var/tmp", O_TMPFILE | O_RDWR | flags, 0600);
	uint8_t *bytes = map_anonymous(NULL, PAGES, MAP_PRIVATE);

	number_pages(bytes, PAGES, 500);
	CHECK_EQUAL(pwrite(fd, bytes, PAGES * PAGE, 0), PAGES * PAGE);
	return fd;
}

static int await_completion(void)
{
	struct io_uring_cqe *cqe;

	CHECK_THAT(io_uring_submit(&ring), >=, 0);
	CHECK_EQUAL(io_uring_wait_cqe(&ring, &cqe), 0);
	io_uring_cqe_seen(&ring, cqe);
	return cqe->res;
}

static void read_fixed(uint8_t *bytes)
{
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), open_numbered(0),
				 bytes, PAGES * PAGE, 0, 0);
	CHECK_EQUAL(await_completion(), PAGES * PAGE);
}

static void tells_of_fixed_buffers(int variant tnr_unused)
{
	struct region region = create(3);

	/* The ring is new to the port, and takes its pages with no fault. */
	CHECK(!is_held(&region));
	protect(&region, TNR_ACCESS_WRITE);
	open_ring();
	register_buffer(region.bytes + PAGE, 1);
	CHECK(protect_page(region.memory, 1, TNR_ACCESS_READ));
	CHECK(protect_page(region.memory, 1, TNR_ACCESS_NONE));
	CHECK(!protect_page(region.memory, 0, TNR_ACCESS_NONE));
	CHECK(!protect_page(region.memory, 2, TNR_ACCESS_READ));
	CHECK_EQUAL(io_uring_unregister_buffers(&ring), 0);
	CHECK(!protect(&region, TNR_ACCESS_NONE));
}

static void *register_region(void *argument)
{
	const struct region *region = argument;

	register_buffer(region->bytes, region->pages);
	return NULL;
}

/* The kernel lists a buffer only when it has pinned the last page. */
static void tells_of_a_registration(int variant tnr_unused)
{
	struct region region = create(1024);
	pthread_t registrar;
	uint64_t faults = 0;

	if (!kernel_waits())
		return;
	open_ring();
	new_faults();
	CHECK(!pthread_create(&registrar, NULL, register_region, &region));
	while (faults < region.pages) {
		faults += new_faults();
		if (faults > 1)
			CHECK(protect_page(region.memory, 0, TNR_ACCESS_READ));
	}
	pthread_join(registrar, NULL);
}

/* As with RDMA, only VmPin shows it. */
static void tells_of_unlisted_pins(int variant tnr_unused)
{
	struct region region = create(1);

	/* Some kernels do not count the pins of root's rings. */
	CHECK(geteuid() || !seteuid(65534));
	protect(&region, TNR_ACCESS_WRITE);
	open_ring();
	register_buffer(region.bytes, 1);
	close(ring.ring_fd);
	CHECK(protect(&region, TNR_ACCESS_NONE));
	io_uring_queue_exit(&ring);
	while (protect(&region, TNR_ACCESS_NONE))
		case_sleep(10);
}

static void start_timeout(void)
{
	static struct __kernel_timespec hour = { 3600, 0 };

	io_uring_prep_timeout(io_uring_get_sqe(&ring), &hour, 0, 0);
	CHECK_EQUAL(io_uring_submit(&ring), 1);
}

static int start_poll(bool multishot)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	int ends[2];

	CHECK(!pipe(ends));
	io_uring_prep_poll_add(sqe, ends[0], POLLIN);
	sqe->len = multishot ? IORING_POLL_ADD_MULTI : 0;
	CHECK_EQUAL(io_uring_submit(&ring), 1);
	return ends[1];
}

static void ignores_an_event_loop(int variant tnr_unused)
{
	struct region region = create(1);

	open_numbered(0);
	open_ring();
	start_timeout();
	CHECK_EQUAL(write(start_poll(true), "", 1), 1);
	await_completion();
	CHECK(!is_held(&region));
}

/* A timeout stands for a slow read: the port cannot tell them apart. */
static void tells_of_running_requests(int after_multishot)
{
	struct region region = create(1);

	open_numbered(O_DIRECT);
	open_ring();
	CHECK_EQUAL(write(start_poll(after_multishot), "", 1), 1);
	await_completion();
	start_poll(false);
	protect(&region, TNR_ACCESS_WRITE);
	CHECK(after_multishot || comes_free(region.memory, 1, TNR_ACCESS_READ));
	start_timeout();
	CHECK(is_held(&region));
	CHECK(stays_held(&region));
	if (after_multishot)
		return;

	io_uring_prep_timeout_remove(io_uring_get_sqe(&ring), 0, 0);
	await_completion();
	await_completion();
	CHECK(comes_free(region.memory, 1, TNR_ACCESS_READ));
}

static void tells_of_submitted_reads(int variant tnr_unused)
{
	struct region region = create(3);
	struct iocb block = { .aio_lio_opcode = IOCB_CMD_PREAD,
			      .aio_fildes = open_numbered(O_DIRECT),
			      .aio_buf = (uintptr_t)region.bytes + PAGE,
			      .aio_nbytes = 2 * PAGE };
	aio_context_t context = 0;
	struct io_event event;

	CHECK(!syscall(SYS_io_setup, 1, &context));
	CHECK_EQUAL(syscall(SYS_io_submit, context, 1,
			    (struct iocb *[]){ &block }),
		    1);
	CHECK_EQUAL(block.aio_buf, (uintptr_t)region.bytes + PAGE);
	CHECK_EQUAL(new_faults(), 2);
	CHECK(stays_held(&region));
	CHECK(comes_free(region.memory, 1, TNR_ACCESS_NONE));

	CHECK_EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
	CHECK_EQUAL(event.res, 2 * PAGE);
	CHECK(comes_free(region.memory, 3, TNR_ACCESS_READ));
	CHECK_EQUAL(peek(region.memory, 2), 501);
}

static void note_end(union sigval value)
{
	*(atomic_bool *)value.sival_ptr = true;
}

static void forgets_posix_reads(int listed)
{
	struct region region = create(PAGES);
	atomic_bool ended = false;
	struct aiocb block = {
		.aio_fildes = open_numbered(O_DIRECT),
		.aio_lio_opcode = LIO_READ,
		.aio_buf = region.bytes,
		.aio_nbytes = PAGES * PAGE,
		.aio_sigevent = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = note_end,
				  .sigev_value.sival_ptr = &ended },
	};

	CHECK(!(listed ? lio_listio(LIO_NOWAIT, (struct aiocb *[]){ &block }, 1,
				    NULL) :
			 aio_read(&block)));
	while (!ended)
		case_sleep(1);
	CHECK(kernel_waits() ?
		      stays_held(&region) :
		      comes_free(region.memory, PAGES, TNR_ACCESS_READ));
	CHECK_EQUAL(aio_return(&block), PAGES * PAGE);
	CHECK(comes_free(region.memory, PAGES, TNR_ACCESS_READ));
	check_numbers(region.bytes, PAGES, 500);
}

static void borrows_no_fixed_buffer(int variant tnr_unused)
{
	uint8_t *bytes = map_anonymous(NULL, PAGES, MAP_PRIVATE);
	struct order order;

	open_ring();
	register_buffer(bytes, PAGES);
	order = register_pages(bytes, PAGES);
	CHECK_EQUAL(order.value, TNR_REGISTRATION_PINNED);
	TELL(ctl, STORE, order.memory, 1, 2, .value = 1);
	read_fixed(bytes);
	check_numbers(bytes, PAGES, 500);
}

static void leaves_pinned_pages(int variant tnr_unused)
{
	uint8_t *bytes = aligned_alloc(PAGE, PAGES * PAGE);
	uint64_t memory = borrow(bytes, PAGES);
	struct order again;
	pid_t child;

	open_ring();
	number_pages(bytes, PAGES, 100);
	/* Before Linux 6.5 a buffer cannot be of two kinds of mapping. */
	if (io_uring_register_buffers(&ring,
				      &(struct iovec){ bytes, PAGES * PAGE },
				      1) == -EINVAL)
		return;
	give_back(memory);
	check_numbers(bytes, PAGES, 100);
	read_fixed(bytes);
	check_numbers(bytes, PAGES, 500);

	again = register_pages(bytes, PAGES);
	CHECK_EQUAL(again.value, TNR_REGISTRATION_PINNED);
	TELL(ctl, STORE, again.memory, 0, 2, .value = 1);
	CHECK_EQUAL(word(bytes, 2)[1], 1);
	TELL(ctl, DESTROY, again.memory);

	child = fork();
	if (!child) {
		check_numbers(bytes, PAGES, 500);
		number_pages(bytes, PAGES, 900);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(status_of(child), 0);
	check_numbers(bytes, PAGES, 500);

	CHECK_FAILS(madvise(bytes + PAGE, PAGE, MADV_DONTNEED), EINVAL);
	io_uring_unregister_buffers(&ring);
	memory = (uintptr_t)bytes + PAGE;
	free(bytes);
	CHECK(!madvise((void *)memory, PAGE, MADV_FREE));
}

const struct test_case test_cases[] = {
	{ "fixed buffers are held", tells_of_fixed_buffers, 0 },
	{ "a buffer is held while it is registered", tells_of_a_registration,
	  0 },
	{ "unlisted pins are held", tells_of_unlisted_pins, 0 },
	{ "an event loop holds nothing", ignores_an_event_loop, 0 },
	{ "running requests hold", tells_of_running_requests, false },
	{ "multishot hides no request", tells_of_running_requests, true },
	{ "io_submit holds until reaped", tells_of_submitted_reads, 0 },
	{ "aio_read holds until it ends", forgets_posix_reads, false },
	{ "lio_listio holds until it ends", forgets_posix_reads, true },
	{ "a fixed buffer is not borrowed", borrows_no_fixed_buffer, 0 },
	{ "a loan under I/O stays", leaves_pinned_pages, 0 },
	{ 0 },
};
