// SPDX-License-Identifier: MIT
/* What a peer or a broken worker can put into the metrics, and their server. */
#include "lib/io/metrics.h"
#include "gpud/counters.h"
#include "lib/base/buffer.h"
#include "lib/io/net.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t control(uint32_t number)
{
	return (uint64_t)TNR_COMMAND_CONTROL << 32 | number;
}

START_TEST(a_label_stays_text)
{
	tnr_scoped char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	tnr_metrics_sample(out, "plain", 1, NULL);
	tnr_metrics_sample(out, "labelled", UINT64_MAX, "a",
			   "x\"} 1\nforged\\\xff%s", "b", "", NULL);
	fclose(out);
	ck_assert_str_eq(
		text,
		"plain 1\n"
		"labelled{a=\"x\\\"} 1?forged\\\\?%s\",b=\"\"} 18446744073709551615\n");
}
END_TEST

START_TEST(unknown_kinds_count_as_other)
{
	struct tnr_counters sum = { 0 }, worker = { 0 };

	worker.refusals[0] = (struct tnr_refusal){ UINT64_MAX, 2 };
	worker.refusals[9] = (struct tnr_refusal){ 77, 3 };
	tnr_counters_add(&sum, &worker);

	ck_assert_uint_eq(sum.refusals[0].count, 5);
	for (size_t i = 0; i < TNR_MAX_REFUSALS; i++)
		ck_assert_uint_eq(sum.refusals[i].command, 0);
}
END_TEST

START_TEST(commands_past_the_table_count_as_other)
{
	struct tnr_counters sum = { 0 }, worker = { 0 };

	for (uint32_t i = 0; i < 200; i++) {
		worker.refusals[1] = (struct tnr_refusal){ control(i / 2), 1 };
		tnr_counters_add(&sum, &worker);
	}
	ck_assert_uint_eq(sum.refusals[1].command, control(0));
	ck_assert_uint_eq(sum.refusals[1].count, 2);
	ck_assert_uint_eq(sum.refusals[0].count,
			  200 - 2 * (TNR_MAX_REFUSALS - 1));
}
END_TEST

START_TEST(a_worker_can_count_but_not_shrink)
{
	const int fd = tnr_counters_create();
	struct tnr_counters *counters = tnr_counters_view(fd);

	ck_assert_ptr_nonnull(counters);
	ck_assert_int_eq(ftruncate(fd, 0), -1);
	tnr_counters_attach(fd);
	tnr_count_call();
	ck_assert_uint_eq(counters->calls, 1);
	tnr_counters_destroy(counters);
}
END_TEST

/* A stalled machine only lowers the count. */
START_TEST(a_listener_with_no_descriptor_left_does_not_spin)
{
	const int listener = tnr_net_listen("127.0.0.1:0");
	struct rlimit usual, none;
	char address[TNR_ENDPOINT_SIZE];
	unsigned int tries = 0;

	tnr_net_format_local(listener, address);
	ck_assert_int_ge(tnr_net_connect(address, tnr_now() + 9 * TNR_SECOND,
					 (char[TNR_REASON_SIZE]){ 0 }),
			 0);
	ck_assert(!getrlimit(RLIMIT_NOFILE, &usual));
	none = (struct rlimit){ 0, usual.rlim_max };

	ck_assert(!setrlimit(RLIMIT_NOFILE, &none));
	for (uint64_t end = tnr_now() + 50 * TNR_MS; tnr_now() < end; tries++)
		ASSERT(tnr_net_accept(listener) < 0);
	ck_assert(!setrlimit(RLIMIT_NOFILE, &usual));

	ck_assert_uint_le(tries, 10);
	ck_assert_int_ge(tnr_net_accept(listener), 0);
}
END_TEST

#define GET "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"
#define MAX_FD 256
#define MAX_SCRAPES 8
/* More than the sockets of both ends hold. */
#define LARGE_PAGE (16 << 20)

static struct tnr_loop *loop;
static struct tnr_metrics *server;
static char server_address[TNR_ENDPOINT_SIZE];
static size_t page_size;

static void collect(FILE *out, void *context tnr_unused)
{
	fprintf(out, "%*s", (int)page_size, "x");
}

static void start_server(size_t size)
{
	int log = memfd_create("log", 0), usual = dup(STDERR_FILENO);
	char line[128] = "";

	page_size = size;
	loop = tnr_loop_create();
	dup2(log, STDERR_FILENO);
	server = tnr_metrics_create(loop, "127.0.0.1:0", collect, NULL);
	dup2(usual, STDERR_FILENO);
	ck_assert_ptr_nonnull(server);
	ck_assert_int_gt(pread(log, line, sizeof(line) - 1, 0), 0);
	ck_assert_int_eq(sscanf(line, "%*[^/]//%64[^/]", server_address), 1);
	close(usual);
	close(log);
}

static void stop_server(void)
{
	tnr_metrics_destroy(server);
	tnr_loop_destroy(loop);
}

/* A server that spins never gets past this. */
static void settle(void)
{
	while (tnr_loop_run(loop, 5 * TNR_MS))
		;
}

static void say(int fd, const char *text)
{
	ck_assert_int_eq(write(fd, text, strlen(text)), strlen(text));
	settle();
}

static int ask(const char *request)
{
	int fd = tnr_net_connect(server_address, tnr_now() + 9 * TNR_SECOND,
				 (char[TNR_REASON_SIZE]){ 0 });

	ck_assert_int_ge(fd, 0);
	say(fd, request);
	return fd;
}

/* Returns all that comes until the server ends the connection. */
static char *answer(int fd)
{
	struct tnr_buffer in = { 0 };
	ssize_t size;

	do {
		size = recv(fd, tnr_buffer_reserve(&in, 1 << 16), 1 << 16,
			    MSG_DONTWAIT);
		in.size += size > 0 ? size : 0;
		tnr_loop_run(loop, size > 0 ? 0 : TNR_MS);
	} while (size > 0 || (size < 0 && errno == EAGAIN));
	close(fd);
	tnr_buffer_put(&in, "", 1);
	return (char *)in.data;
}

static void expect_page(int fd)
{
	tnr_scoped char *text = answer(fd);

	ck_assert_int_eq(strncmp(text, "HTTP/1.1 200 ", 13), 0);
	ASSERT(strstr(text, "\nContent-Type: text/plain; version=0.0.4\r"));
	ck_assert_uint_eq(strlen(strstr(text, "\r\n\r\n") + 4), page_size);
}

static int count_descriptors(int without_flags)
{
	int count = 0;

	for (int fd = 0; fd < MAX_FD; fd++) {
		int flags = fcntl(fd, F_GETFD);

		count += flags >= 0 && !(flags & without_flags);
	}
	return count;
}

static const struct {
	const char *request, *status;
} requests[] = {
	{ GET, " 200 " },
	{ "GET /metrics?a=b HTTP/1.0\n\n", " 200 " },
	{ "GET /metrics2 HTTP/1.0\r\n\r\n", " 404 " },
	{ "POST /metrics HTTP/1.0\r\nContent-Length: 99\r\n\r\n", " 404 " },
};

START_TEST(only_the_metrics_are_served)
{
	tnr_scoped char *text = NULL;

	start_server(10);
	text = answer(ask(requests[_i].request));
	ck_assert_msg(strstr(text, requests[_i].status), "%s", text);
	stop_server();
}
END_TEST

START_TEST(an_endless_request_is_ended)
{
	char padding[1024] = "";
	int fd;

	start_server(10);
	memset(padding, "a\n"[_i], sizeof(padding));
	fd = ask("");
	while (send(fd, padding, sizeof(padding), MSG_NOSIGNAL) > 0)
		tnr_loop_run(loop, 0);
	expect_page(ask(GET));
	stop_server();
}
END_TEST

START_TEST(a_slow_scraper_outlasts_quick_ones)
{
	int slow;

	start_server(10);
	slow = ask("GET /met");
	for (int i = 0; i < 2 * MAX_SCRAPES; i++)
		expect_page(ask(GET));
	say(slow, "rics HTTP/1.0\r\n\r\n");
	expect_page(slow);
	stop_server();
}
END_TEST

START_TEST(a_scraper_that_does_not_read_blocks_nobody)
{
	int stalled;

	start_server(LARGE_PAGE);
	stalled = ask(GET);
	expect_page(ask(GET));
	expect_page(stalled);
	stop_server();
}
END_TEST

START_TEST(stalled_scrapers_give_way_and_leak_nothing)
{
	static const char *const stalls[] = { "", "GET /met", GET };
	const int open = count_descriptors(0);
	const int inherited = count_descriptors(FD_CLOEXEC);
	const int peers = 3 * MAX_SCRAPES;
	int idle;

	start_server(_i == 2 ? LARGE_PAGE : 10);
	idle = count_descriptors(0);
	for (int i = 0; i < peers; i++)
		ask(stalls[_i]);
	ck_assert_int_eq(count_descriptors(0), idle + peers + MAX_SCRAPES);
	ck_assert_int_eq(count_descriptors(FD_CLOEXEC), inherited);
	expect_page(ask(GET));
	stop_server();
	ck_assert_int_eq(count_descriptors(0), open + peers);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("metrics");

	tcase_add_test(tests, a_label_stays_text);
	tcase_add_test(tests, unknown_kinds_count_as_other);
	tcase_add_test(tests, commands_past_the_table_count_as_other);
	tcase_add_test(tests, a_worker_can_count_but_not_shrink);
	tcase_add_test(tests, a_listener_with_no_descriptor_left_does_not_spin);
	tcase_add_loop_test(tests, only_the_metrics_are_served, 0,
			    ARRAY_SIZE(requests));
	tcase_add_loop_test(tests, an_endless_request_is_ended, 0, 2);
	tcase_add_test(tests, a_slow_scraper_outlasts_quick_ones);
	tcase_add_test(tests, a_scraper_that_does_not_read_blocks_nobody);
	tcase_add_loop_test(tests, stalled_scrapers_give_way_and_leak_nothing,
			    0, 3);
	return unit_run("metrics", tests);
}
