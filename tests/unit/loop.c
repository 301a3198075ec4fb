// SPDX-License-Identifier: MIT
/* Each test runs twice: as this host allows, and with io_uring forbidden. */
#include "lib/io/loop.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct probe {
	struct tnr_op op;
	int calls, result;
	/* done() cancels it. */
	struct probe *rival;
};

static struct tnr_loop *loop;
static int pair[2];

static void note(struct tnr_op *op, int result)
{
	struct probe *probe = container_of(op, struct probe, op);

	probe->calls++;
	probe->result = result;
	if (probe->rival)
		tnr_loop_cancel(loop, &probe->rival->op);
}

#define PROBE                   \
	{                       \
		.op.done = note \
	}

/* As a container's default profile does. */
static void forbid_uring(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	ck_assert(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
				    SCMP_SYS(io_uring_setup), 0));
	ck_assert(!seccomp_load(filter));
	seccomp_release(filter);
}

static void start(bool without_uring)
{
	if (without_uring)
		forbid_uring();
	loop = tnr_loop_create();
	ck_assert(loop && !socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
}

static int await(struct probe *probe)
{
	while (probe->op.pending)
		tnr_loop_run(loop, TNR_FOREVER);
	return probe->result;
}

START_TEST(bytes_pass_and_each_operation_ends_once)
{
	struct probe sender = PROBE, receiver = PROBE;
	char text[8] = "";

	start(_i);
	tnr_loop_recv(loop, &receiver.op, pair[1], text, sizeof(text));
	tnr_loop_send(loop, &sender.op, pair[0], "abc", 3);
	tnr_loop_submit(loop);
	ck_assert(!sender.calls && !receiver.calls);
	ck_assert(await(&sender) == 3 && await(&receiver) == 3);
	ck_assert_str_eq(text, "abc");
	ck_assert(!tnr_loop_run(loop, 0));
	ck_assert(sender.calls == 1 && receiver.calls == 1);
}
END_TEST

START_TEST(a_closed_peer_gives_an_end_and_an_error_but_no_signal)
{
	struct probe probe = PROBE;
	char byte = 0;

	start(_i);
	close(pair[1]);
	tnr_loop_recv(loop, &probe.op, pair[0], &byte, 1);
	ck_assert_int_eq(await(&probe), 0);
	tnr_loop_send(loop, &probe.op, pair[0], &byte, 1);
	ck_assert_int_eq(await(&probe), -EPIPE);
}
END_TEST

START_TEST(a_wait_lasts_its_time)
{
	struct probe probe = PROBE;
	uint64_t before;

	start(_i);
	tnr_loop_poll(loop, &probe.op, pair[0], POLLIN);
	ck_assert(!tnr_loop_run(loop, 0));
	before = tnr_now();
	ck_assert(!tnr_loop_run(loop, 20 * TNR_MS));
	ck_assert_uint_ge(tnr_now() - before, 20 * TNR_MS);
}
END_TEST

START_TEST(a_cancelled_receive_takes_nothing)
{
	struct probe probe = PROBE;
	char byte = 0;

	start(_i);
	tnr_loop_recv(loop, &probe.op, pair[0], &byte, 1);
	tnr_loop_run(loop, 0);
	tnr_loop_cancel(loop, &probe.op);
	ck_assert(write(pair[1], "x", 1) == 1);
	ck_assert(!tnr_loop_run(loop, TNR_MS) && !probe.calls && !byte);
	ck_assert(recv(pair[0], &byte, 1, MSG_DONTWAIT) == 1);
}
END_TEST

START_TEST(done_may_cancel_an_operation_that_is_ready_too)
{
	struct probe one = PROBE, other = PROBE;

	start(_i);
	one.rival = &other;
	other.rival = &one;
	tnr_loop_poll(loop, &one.op, pair[0], POLLOUT);
	tnr_loop_poll(loop, &other.op, pair[1], POLLOUT);
	await(&one);
	await(&other);
	ck_assert_int_eq(one.calls + other.calls, 1);
}
END_TEST

START_TEST(reaping_delivers_one_operation_alone)
{
	struct probe one = PROBE, other = PROBE;

	start(_i);
	tnr_loop_poll(loop, &other.op, pair[1], POLLOUT);
	tnr_loop_poll(loop, &one.op, pair[0], POLLOUT);
	while (!one.calls)
		tnr_loop_reap(loop, &one.op);
	ck_assert(!other.calls);
	ck_assert(await(&other) & POLLOUT);
}
END_TEST

START_TEST(more_operations_than_a_ring_holds_all_end)
{
	static struct probe probes[500];

	start(_i);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		probes[i].op.done = note;
		tnr_loop_poll(loop, &probes[i].op, pair[0], POLLIN);
	}
	ck_assert(write(pair[1], "x", 1) == 1);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		ASSERT(await(&probes[i]) & POLLIN && probes[i].calls == 1);
}
END_TEST

START_TEST(only_the_fallback_is_logged_and_in_one_line)
{
	int log = memfd_create("log", 0);
	char text[200] = "";

	dup2(log, STDERR_FILENO);
	start(_i);
	tnr_loop_report_fallback();
	ck_assert(pread(log, text, sizeof(text) - 1, 0) >= 0);

	/* Where io_uring is allowed, this gets as far as the bad address. */
	if (syscall(SYS_io_uring_setup, 1, NULL) && errno == EFAULT) {
		ck_assert_str_eq(text, "");
		return;
	}
	ck_assert_ptr_nonnull(strstr(text, "using poll instead"));
	ck_assert_ptr_eq(strchr(text, '\n'), text + strlen(text) - 1);
}
END_TEST

START_TEST(a_withdrawn_receive_reports_all_that_it_took)
{
	struct probe probe = PROBE;
	char text[8] = "";

	start(_i);
	tnr_loop_recv(loop, &probe.op, pair[1], text, sizeof(text));
	tnr_loop_submit(loop);
	tnr_loop_withdraw(loop, &probe.op);
	ck_assert(!probe.op.pending && !probe.calls);

	ck_assert(write(pair[0], "abc", 3) == 3);
	tnr_loop_recv(loop, &probe.op, pair[1], text, sizeof(text));
	tnr_loop_submit(loop);
	tnr_loop_withdraw(loop, &probe.op);
	ck_assert(!probe.op.pending);
	ck_assert_int_eq(probe.calls ? probe.result :
				       recv(pair[1], text, 8, MSG_DONTWAIT),
			 3);
	ck_assert_str_eq(text, "abc");
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("loop");

	tcase_add_loop_test(tests, bytes_pass_and_each_operation_ends_once, 0,
			    2);
	tcase_add_loop_test(
		tests, a_closed_peer_gives_an_end_and_an_error_but_no_signal, 0,
		2);
	tcase_add_loop_test(tests, a_wait_lasts_its_time, 0, 2);
	tcase_add_loop_test(tests, a_cancelled_receive_takes_nothing, 0, 2);
	tcase_add_loop_test(
		tests, done_may_cancel_an_operation_that_is_ready_too, 0, 2);
	tcase_add_loop_test(tests, reaping_delivers_one_operation_alone, 0, 2);
	tcase_add_loop_test(tests, more_operations_than_a_ring_holds_all_end, 0,
			    2);
	tcase_add_loop_test(tests, only_the_fallback_is_logged_and_in_one_line,
			    0, 2);
	tcase_add_loop_test(tests, a_withdrawn_receive_reports_all_that_it_took,
			    0, 2);
	return unit_run("loop", tests);
}
