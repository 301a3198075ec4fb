/* SPDX-License-Identifier: MIT */
/* Files, calls and sessions of the module, against the puppet. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "tests/guest/puppeteer.h"

static void invert(uint64_t size)
{
	uint8_t *from = malloc(size + 1), *to = calloc(1, size + 1);

	for (uint64_t i = 0; i < size; i++)
		from[i] = i * 7 + i / 251;
	DO(.verb = PUPPET_INVERT, .address = (uintptr_t)from, .size = size,
	   .value = (uintptr_t)to);
	for (uint64_t i = 0; i < size; i++)
		CHECK_EQUAL(to[i] ^ from[i], 0xff);
	CHECK_EQUAL(to[size], 0);
	free(from);
	free(to);
}

static void buffers_of_any_size(int variant tnr_unused)
{
	/* The last takes more messages than there are credits. */
	static const uint64_t sizes[] = { 0,	 1,	  28672,  28673,
					  67396, 1 << 20, 3 << 20 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		invert(sizes[i]);
}

static void *invert_often(void *argument tnr_unused)
{
	for (int i = 0; i < 10; i++)
		invert(i * 4000);
	return NULL;
}

static void many_threads(int variant tnr_unused)
{
	pthread_t threads[80];

	CHECK_EQUAL(REPORT.pid, getpid());
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = thread_start(invert_often, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

static void uvm_is_read_by_caller_op(int variant tnr_unused)
{
	puppet_fd = open_node("nvidia-uvm");
	invert(100);
}

static void buffers_that_fault(int variant tnr_unused)
{
	struct region region = region_new(3);
	struct puppet_order *order = (void *)region.words;

	*order = (struct puppet_order){
		.verb = PUPPET_INVERT,
		.address = (uintptr_t)region.words + PAGE,
		.size = 8,
		.value = (uintptr_t)region.words + 2 * PAGE,
	};
	protect(region.memory, 0, 3, TNR_ACCESS_NONE);
	CHECK_EQUAL(puppet_try(order), 0);
	CHECK_EQUAL(peek(region.memory, 2 * PAGE), ~0UL);
}

static void release_follows_the_last_close(int variant tnr_unused)
{
	int fd = open_node("nvidia247"), copy = dup(fd);

	CHECK_EQUAL(DO(.verb = PUPPET_NAME, .fd = fd).value,
		    DO(.verb = PUPPET_NAME, .fd = copy).value);
	close(fd);
	CHECK_EQUAL(REPORT.releases, 0);
	close(copy);
	CHECK_EQUAL(REPORT.releases, 1);
}

static short poll_now(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN | POLLPRI };

	CHECK(poll(&entry, 1, 0) >= 0);
	return entry.revents;
}

static void *poll_for_ever(void *fd)
{
	struct pollfd entry = { .fd = *(int *)fd, .events = POLLIN };

	poll(&entry, 1, -1);
	*(int *)fd = entry.revents;
	return NULL;
}

static void events(int variant tnr_unused)
{
	int fd = open_node("nvidia0"), result = fd;
	pthread_t poller;

	CHECK_EQUAL(poll_now(fd), 0);
	DO(.verb = PUPPET_RAISE, .fd = fd);
	CHECK_EQUAL(poll_now(fd), POLLIN | POLLPRI);
	CHECK_EQUAL(poll_now(fd), 0);

	poller = thread_start(poll_for_ever, &result);
	case_sleep(50);
	DO(.verb = PUPPET_RAISE, .fd = fd);
	pthread_join(poller, NULL);
	CHECK_EQUAL(result, POLLIN);
}

static void *hang(void *result)
{
	*(int *)result = TRY(.verb = PUPPET_HANG);
	return NULL;
}

static void failure(int variant tnr_unused)
{
	const uint64_t session = REPORT.session;
	int old = puppet_fd, polled = old, hung;
	pthread_t poller = thread_start(poll_for_ever, &polled);
	pthread_t caller = thread_start(hang, &hung);

	AWAIT(REPORT.hanging);
	CHECK_EQUAL(TRY(.verb = PUPPET_FAIL), EIO);
	pthread_join(poller, NULL);
	pthread_join(caller, NULL);
	CHECK_EQUAL(polled, POLLHUP);
	CHECK_EQUAL(hung, EIO);
	CHECK_EQUAL(TRY(.verb = PUPPET_REPORT), EIO);

	puppet_fd = -1;
	CHECK_THAT(REPORT.session, >, session);
	CHECK_EQUAL(TRY(.verb = PUPPET_NAME, .fd = old), EIO);
}

static void ignore_signal(int number tnr_unused)
{
}

static void signals_do_not_interrupt(int variant tnr_unused)
{
	const struct sigaction action = { .sa_handler = ignore_signal };
	int result = -1;
	pthread_t caller;

	sigaction(SIGUSR1, &action, NULL);
	CHECK_EQUAL(REPORT.hanging, 0);
	caller = thread_start(hang, &result);
	AWAIT(REPORT.hanging);
	pthread_kill(caller, SIGUSR1);
	case_sleep(100);
	CHECK_EQUAL(REPORT.hanging, 1);
	DO(.verb = PUPPET_RESUME);
	pthread_join(caller, NULL);
	CHECK_EQUAL(result, 0);
}

static int hang_in_call(void *is_open)
{
	if (is_open)
		open_node("nvidia0");
	else
		TRY(.verb = PUPPET_HANG);
	return 0;
}

/* The caller shares the address space, so that the session outlives it. */
static void killed_caller(int is_open)
{
	char *stack = map_anonymous(32, MAP_PRIVATE);
	struct peer caller = { .socket = -1 };

	DO(.verb = is_open ? PUPPET_HANG_OPEN : PUPPET_REPORT);
	caller.pid = clone(hang_in_call, stack + 32 * PAGE, CLONE_VM | SIGCHLD,
			   is_open ? stack : NULL);
	AWAIT(REPORT.hanging);
	peer_kill(&caller);

	CHECK_EQUAL(REPORT.releases, 0);
	DO(.verb = PUPPET_RESUME);
	CHECK_EQUAL(REPORT.releases, is_open);
	CHECK_EQUAL(REPORT.resume_error, is_open ? 0 : -EINTR);
}

static void use_inherited_file(int socket, void *parent)
{
	const struct puppet_report *parents = parent, own = REPORT;
	int inherited = puppet_fd;

	CHECK(own.session != parents->session);
	CHECK_EQUAL(own.pid, getpid());
	CHECK_EQUAL(own.ticket, parents->ticket);

	puppet_fd = open_node("nvidiactl");
	close(inherited);
	CHECK_EQUAL(REPORT.releases, 0);
	peer_send(socket, 0);
	peer_receive(socket);
	CHECK_EQUAL(REPORT.releases, 1);
}

static void file_of_two_processes(int variant tnr_unused)
{
	struct puppet_report report = REPORT;
	struct peer child = peer_start(use_inherited_file, &report);
	int shared = puppet_fd;

	CHECK_EQUAL(report.ticket, report.file);
	puppet_fd = open_node("nvidiactl");
	peer_receive(child.socket);
	close(shared);
	CHECK_EQUAL(REPORT.releases, 1);
	peer_send(child.socket, 0);
	peer_join(&child);
}

static void hold_much_and_hang(int socket, void *argument tnr_unused)
{
	close(puppet_fd);
	puppet_fd = -1;
	region_new(1).words[0] = 1;
	DO(.verb = PUPPET_REGISTER, .size = PAGE,
	   .address = (uintptr_t)map_anonymous(1, MAP_PRIVATE));
	peer_send(socket, 0);
	TRY(.verb = PUPPET_HANG);
}

static void session_ends_with_its_process(int variant tnr_unused)
{
	/* The forwarder's own, and this process's. */
	const uint64_t usual = 2;
	struct peer child;

	AWAIT(REPORT.sessions_alive == usual);
	child = peer_start(hold_much_and_hang, NULL);
	peer_receive(child.socket);
	case_sleep(50);
	CHECK_EQUAL(REPORT.sessions_alive, usual + 1);
	peer_kill(&child);
	AWAIT(REPORT.sessions_alive == usual);
}

static void session_lasts_while_memory_is_mapped(int variant tnr_unused)
{
	const uint64_t session = REPORT.session;
	struct region region = region_new(1);

	close(puppet_fd);
	region.words[0] = 1;
	puppet_fd = -1;
	CHECK_EQUAL(REPORT.session, session);

	munmap((void *)region.words, PAGE);
	close(puppet_fd);
	puppet_fd = -1;
	CHECK_THAT(REPORT.session, >, session);
}

static void *check_thread(void *argument tnr_unused)
{
	CHECK_EQUAL(REPORT.thread, gettid());
	return NULL;
}

static void calls_name_threads(int variant tnr_unused)
{
	check_thread(NULL);
	pthread_join(thread_start(check_thread, NULL), NULL);
}

const struct test_case test_cases[] = {
	{ "a call names its thread", calls_name_threads, 0 },
	{ "call buffers of any size", buffers_of_any_size, 0 },
	{ "calls from many threads", many_threads, 0 },
	{ "call on UVM", uvm_is_read_by_caller_op, 0 },
	{ "call buffers that fault", buffers_that_fault, 0 },
	{ "call outlasts a signal", signals_do_not_interrupt, 0 },
	{ "call of a killed thread", killed_caller, false },
	{ "open of a killed thread", killed_caller, true },
	{ "file released by the last close", release_follows_the_last_close,
	  0 },
	{ "file events", events, 0 },
	{ "file of two processes", file_of_two_processes, 0 },
	{ "session fails, and the next works", failure, 0 },
	{ "session ends with its process", session_ends_with_its_process, 0 },
	{ "session lasts while memory is mapped",
	  session_lasts_while_memory_is_mapped, 0 },
	{}
};
