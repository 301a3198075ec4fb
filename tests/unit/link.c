// SPDX-License-Identifier: MIT
/* Framing, back pressure and the heartbeat of a plain link. */
#include "lib/link/link.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE (10 * TNR_SECOND)

#define FIRST_TYPE 0x1000

static struct tnr_link near, far;
static struct tnr_loop *loop;
static uint8_t bytes[TNR_MAX_FRAME_SIZE];

static void connect_links(void)
{
	int pair[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	loop = tnr_loop_create();
	tnr_link_init(&near, loop, pair[0]);
	tnr_link_init(&far, loop, pair[1]);
}

/* Returns 0 once the link has failed. */
static uint32_t receive(struct tnr_reader *frame)
{
	uint32_t type;

	while (!(type = tnr_link_next(&far, frame)) && !far.error) {
		tnr_link_flush(&near);
		tnr_link_flush(&far);
		tnr_loop_run(loop, TNR_SECOND);
	}
	return type;
}

START_TEST(frames_of_any_size_arrive_whole_aligned_and_in_order)
{
	struct tnr_reader frame;
	size_t sizes[200];

	connect_links();
	random_fill(bytes, sizeof(bytes));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		sizes[i] = i % 50 == 7 ? TNR_MAX_FRAME_SIZE :
					 random64() % (1 << random64() % 21);
		tnr_link_send(&near, FIRST_TYPE + i, bytes, sizes[i]);
	}
	ck_assert(tnr_link_congested(&near));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		ASSERT(receive(&frame) == FIRST_TYPE + i &&
		       frame.left == sizes[i]);
		ASSERT((uintptr_t)frame.next % 8 == 0);
		ASSERT(!memcmp(frame.next, bytes, sizes[i]));
	}
	ck_assert(!tnr_link_congested(&near));
}
END_TEST

START_TEST(a_frame_waits_for_its_last_byte_of_padding)
{
	const uint32_t wire[] = { 3, TNR_FRAME_FAREWELL, 'x', 0 };
	struct tnr_reader frame;

	connect_links();
	for (size_t sent = 0; sent < sizeof(wire); sent++) {
		ck_assert(!tnr_link_next(&far, &frame));
		ck_assert(write(near.fd, (char *)wire + sent, 1) == 1);
		while (far.bytes_received == sent) {
			tnr_link_flush(&far);
			tnr_loop_run(loop, TNR_SECOND);
		}
	}
	ck_assert_uint_eq(tnr_link_next(&far, &frame), TNR_FRAME_FAREWELL);
	ck_assert(frame.left == 3 && *frame.next == 'x');
}
END_TEST

static const struct tnr_frame bad_headers[] = {
	{ TNR_MAX_FRAME_SIZE + 1, TNR_FRAME_PING },
	{ UINT32_MAX, TNR_FRAME_PING },
	{ 0, 0 },
};

START_TEST(a_bad_header_ends_the_link)
{
	struct tnr_reader frame;

	connect_links();
	tnr_buffer_put(&near.out, &bad_headers[_i], sizeof(*bad_headers));
	ck_assert(!receive(&frame));
	ck_assert_int_eq(far.error, -EPROTO);
}
END_TEST

START_TEST(frames_before_a_close_arrive_and_half_a_frame_does_not)
{
	const uint32_t wire[] = { 0, TNR_FRAME_COMMIT, 8, TNR_FRAME_COMMIT, 0 };
	struct tnr_reader frame;

	connect_links();
	ck_assert(write(near.fd, wire, sizeof(wire)) == sizeof(wire));
	shutdown(near.fd, SHUT_WR);
	ck_assert_uint_eq(receive(&frame), TNR_FRAME_COMMIT);
	ck_assert(!receive(&frame));
	ck_assert_int_eq(far.error, -ESHUTDOWN);
}
END_TEST

START_TEST(a_ping_renews_patience_and_silence_ends_it)
{
	struct tnr_reader frame;
	uint64_t now;

	connect_links();
	now = tnr_now() + (TNR_PING_SECONDS + 1) * TNR_SECOND;
	tnr_link_beat(&near, now, PATIENCE);
	tnr_link_push(&near);
	ck_assert(tnr_link_poll(&far) && !tnr_link_next(&far, &frame));
	tnr_link_beat(&far, now, PATIENCE);
	tnr_link_beat(&far, now + PATIENCE, PATIENCE);
	ck_assert_int_eq(far.error, 0);
	tnr_link_beat(&far, now + PATIENCE + 1, PATIENCE);
	ck_assert_int_eq(far.error, -ETIMEDOUT);
}
END_TEST

START_TEST(an_end_that_was_not_running_looks_before_it_gives_up)
{
	connect_links();
	tnr_link_flush(&far);
	tnr_link_send(&near, TNR_FRAME_PING, NULL, 0);
	tnr_link_flush(&near);
	tnr_link_beat(&far, tnr_now() + 2 * PATIENCE, PATIENCE);
	ck_assert_int_eq(far.error, 0);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("link");

	tcase_add_test(tests,
		       frames_of_any_size_arrive_whole_aligned_and_in_order);
	tcase_add_test(tests, a_frame_waits_for_its_last_byte_of_padding);
	tcase_add_loop_test(tests, a_bad_header_ends_the_link, 0,
			    ARRAY_SIZE(bad_headers));
	tcase_add_test(tests,
		       frames_before_a_close_arrive_and_half_a_frame_does_not);
	tcase_add_test(tests, a_ping_renews_patience_and_silence_ends_it);
	tcase_add_test(tests,
		       an_end_that_was_not_running_looks_before_it_gives_up);
	return unit_run("link", tests);
}
