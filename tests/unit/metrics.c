// SPDX-License-Identifier: MIT
/* What a peer or a broken worker can put into the metrics. */
#include "lib/io/metrics.h"
#include "gpud/counters.h"
#include "lib/io/net.h"
#include "tests/unit/unit.h"

#include <sys/resource.h>
#include <unistd.h>

static uint64_t control(uint32_t number)
{
	return (uint64_t)TNR_COMMAND_CONTROL << 32 | number;
}

START_TEST(a_label_stays_text)
{
	struct tnr_buffer out = { 0 };

	tnr_metrics_sample(&out, "plain", 1, NULL);
	tnr_metrics_sample(&out, "labelled", UINT64_MAX, "a",
			   "x\"} 1\nforged\\\xff%s", "b", "", NULL);
	tnr_buffer_put(&out, "", 1);
	ck_assert_str_eq(
		(char *)out.data,
		"plain 1\n"
		"labelled{a=\"x\\\"} 1?forged\\\\?%s\",b=\"\"} 18446744073709551615\n");
	tnr_buffer_free(&out);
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
	int fd;
	struct tnr_counters *counters = tnr_counters_create(&fd);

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
	const int listener = tnr_net_listen("127.0.0.1:0", true);
	struct rlimit usual, none;
	char address[TNR_ENDPOINT_SIZE];
	unsigned int tries = 0;

	tnr_net_format_local(listener, address);
	ck_assert_int_ge(tnr_net_connect(address, tnr_now() + 9 * TNR_SECOND),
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

int main(void)
{
	TCase *tests = tcase_create("metrics");

	tcase_add_test(tests, a_label_stays_text);
	tcase_add_test(tests, unknown_kinds_count_as_other);
	tcase_add_test(tests, commands_past_the_table_count_as_other);
	tcase_add_test(tests, a_worker_can_count_but_not_shrink);
	tcase_add_test(tests, a_listener_with_no_descriptor_left_does_not_spin);
	return unit_run("metrics", tests);
}
