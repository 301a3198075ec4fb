// SPDX-License-Identifier: MIT
/* A numbered link loses and repeats nothing, wherever its connections end. */
#include "tests/unit/flows.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/socket.h>

#define WITH_TLS 1
#define WITH_FLOWS 2
#define VARIANTS 4
#define FRAMES 600
#define FIRST_TYPE 0x1000

struct end {
	struct tnr_link link;
	size_t sent, received;
};

static struct end ends[2];
static struct tnr_loop *loop;
static uint8_t bytes[TNR_MAX_FRAME_SIZE + FRAMES], scratch[1 << 16];
static size_t sizes[FRAMES];
static int flow_socket;

static void shake_hands(struct tnr_link greeters[2])
{
	for (int i = 0; i < 2; i++)
		greeters[i].tls = tnr_tls_create(i, &psk);
	for (int i = 0; i < 4; i++) {
		struct tnr_buffer *flight =
			tnr_tls_output(greeters[!(i % 2)].tls);

		tnr_tls_open(greeters[i % 2].tls,
			     (struct tnr_reader){ flight->data, flight->size },
			     scratch, sizeof(scratch));
		flight->size = 0;
	}
	ck_assert(tnr_tls_established(greeters[TNR_TLS_SERVER].tls));
}

static void plug(int variant)
{
	const uint64_t positions[] = { tnr_link_position(&ends[0].link),
				       tnr_link_position(&ends[1].link) };
	struct tnr_link greeters[2];
	int pair[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	for (int i = 0; i < 2; i++)
		tnr_link_init(&greeters[i], loop, pair[i]);
	if (variant & WITH_TLS)
		shake_hands(greeters);
	for (int i = 0; i < 2; i++)
		ASSERT(tnr_link_plug(&ends[i].link, &greeters[i],
				     positions[!i]));
	for (int left = variant & WITH_FLOWS ? FLOWS : 0; left--;) {
		ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
		for (int i = 0; i < 2; i++)
			add_flow(&ends[i].link, i, pair[i]);
	}
	flow_socket = pair[0];
	for (int i = 0; variant & WITH_FLOWS && i < 2; i++)
		while (!tnr_flows_are_open(ends[i].link.flows))
			tnr_loop_run(loop, TNR_FOREVER);
}

static void unplug(void)
{
	for (int i = 0; i < 2; i++)
		tnr_link_unplug(&ends[i].link);
}

static void start(int variant)
{
	loop = tnr_loop_create();
	random_fill(bytes, sizeof(bytes));
	for (size_t i = 0; i < FRAMES; i++)
		sizes[i] = i % 100 == 7 ? TNR_MAX_FRAME_SIZE :
					  random64() % (1 << random64() % 20);
	for (int i = 0; i < 2; i++) {
		tnr_link_init(&ends[i].link, loop, -1);
		tnr_link_number(&ends[i].link);
	}
	plug(variant);
}

static void take_turn(struct end *end)
{
	struct tnr_reader frame;
	uint32_t type;

	for (int left = random64() % 4; left-- && end->sent < FRAMES;
	     end->sent++)
		tnr_link_send(&end->link, FIRST_TYPE + end->sent,
			      bytes + end->sent, sizes[end->sent]);
	tnr_link_push(&end->link);
	tnr_loop_run(loop, 0);
	tnr_link_poll(&end->link);
	while (random64() % 8 && (type = tnr_link_next(&end->link, &frame))) {
		ASSERT(type == FIRST_TYPE + end->received);
		ASSERT(frame.left == sizes[end->received]);
		ASSERT(!memcmp(frame.next, bytes + end->received++,
			       frame.left));
	}
	ASSERT(!end->link.error);
}

START_TEST(every_frame_arrives_once_and_in_order)
{
	unsigned int cuts = 0;
	uint64_t cut_at = 0;

	start(_i);
	while (ends[0].received < FRAMES || ends[1].received < FRAMES) {
		struct end *end = &ends[random64() % 2];

		take_turn(end);
		if (tnr_link_position(&ends[0].link) < cut_at)
			continue;
		cut_at += random64() % (1 << 20);
		unplug();
		take_turn(end);
		plug(_i);
		cuts++;
	}
	ck_assert_uint_gt(cuts, 30);
	/* The acknowledgements may have queued behind the last frame. */
	for (int i = 0;
	     !ends[0].link.outbox.released || !ends[1].link.outbox.released;
	     i ^= 1)
		take_turn(&ends[i]);
	if (_i & WITH_FLOWS)
		ck_assert_uint_gt(ends[0].link.flow_traffic.received, 1 << 20);
}
END_TEST

START_TEST(one_flow_that_fails_cuts_the_link)
{
	struct tnr_link *near = &ends[0].link;

	start(WITH_FLOWS);
	while (near->flow_traffic.sent < FLOWS * sizeof(struct tnr_wire_parcel))
		tnr_loop_run(loop, TNR_MS);
	while (!near->error) {
		shutdown(flow_socket, SHUT_RD);
		tnr_link_wait(near, TNR_FOREVER);
		tnr_link_flush(near);
	}
	ck_assert(tnr_link_is_cut(near));
}
END_TEST

/* The far end takes nothing, so the flows are left with most of the frames. */
START_TEST(a_false_acknowledgement_frees_nothing_that_a_flow_reads)
{
	struct tnr_link *near = &ends[0].link, *far = &ends[1].link;
	struct tnr_reader frame;

	start(WITH_FLOWS);
	while (!tnr_link_congested(near)) {
		tnr_link_send(near, FIRST_TYPE, bytes, 1 << 20);
		tnr_link_push(near);
	}
	tnr_link_send(far, TNR_FRAME_PING, &near->outbox.taken,
		      sizeof(uint64_t));
	tnr_link_push(far);
	ck_assert(tnr_link_poll(near) && !tnr_link_next(near, &frame));
	ck_assert_uint_le(near->outbox.released, tnr_flows_needed(near->flows));
}
END_TEST

/* The far end reads all and answers nothing, until the sender has paused. */
START_TEST(unacknowledged_bytes_pause_the_sender_until_they_are)
{
	struct tnr_link *near = &ends[0].link, *far = &ends[1].link;
	struct tnr_reader frame;
	size_t sent = 0;

	start(0);
	for (; !tnr_link_congested(near); sent += 1 << 20) {
		tnr_link_send(near, TNR_FRAME_WRITE, bytes, 1 << 20);
		do {
			tnr_link_push(near);
			tnr_loop_run(loop, 0);
			tnr_link_poll(far);
		} while (!tnr_link_next(far, &frame));
	}
	ck_assert_uint_eq(sent, TNR_KEPT_SIZE);
	tnr_link_push(far);
	ck_assert(tnr_link_poll(near) && !tnr_link_next(near, &frame));
	ck_assert(!tnr_link_congested(near));
	ck_assert_ptr_eq(near->outbox.oldest, near->outbox.newest);
}
END_TEST

START_TEST(a_peer_cannot_acknowledge_or_resume_past_what_was_sent)
{
	static const uint64_t positions[] = { 9, UINT64_MAX };
	struct tnr_link *near = &ends[0].link, *far = &ends[1].link, greeter;
	struct tnr_reader frame;

	start(0);
	tnr_link_send(near, TNR_FRAME_COMMIT, NULL, 0);
	tnr_link_push(near);
	tnr_link_send(far, TNR_FRAME_PING, &positions[_i], sizeof(*positions));
	tnr_link_push(far);
	ck_assert(tnr_link_poll(near) && !tnr_link_next(near, &frame));
	ck_assert(near->error == -EPROTO && !tnr_link_is_cut(near));

	tnr_link_unplug(near);
	tnr_link_init(&greeter, loop, -1);
	ck_assert(!tnr_link_plug(near, &greeter, positions[_i]));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("resume");

	tcase_set_timeout(tests, 120);
	tcase_add_checked_fixture(tests, NULL, unplug);
	tcase_add_loop_test(tests, every_frame_arrives_once_and_in_order, 0,
			    VARIANTS);
	tcase_add_test(tests, one_flow_that_fails_cuts_the_link);
	tcase_add_test(tests,
		       a_false_acknowledgement_frees_nothing_that_a_flow_reads);
	tcase_add_test(tests,
		       unacknowledged_bytes_pause_the_sender_until_they_are);
	tcase_add_loop_test(
		tests, a_peer_cannot_acknowledge_or_resume_past_what_was_sent,
		0, 2);
	return unit_run("resume", tests);
}
