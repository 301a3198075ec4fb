// SPDX-License-Identifier: MIT
/*
 * Whoever moves a link's bytes, and however often that changes, the same frames
 * arrive. Each test runs plain and with TLS, with and without flows.
 */
#include "tests/unit/flows.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#define WITH_TLS 1
#define WITH_FLOWS 2
#define VARIANTS 4

/* Longer than any test may take, so that a lost wake-up fails it. */
#define PATIENCE (600 * TNR_SECOND)
/* Longer than a flow lingers. */
#define PAUSE_US 3000
#define FRAMES 120
#define FIRST_TYPE 0x1000

static uint8_t bytes[TNR_MAX_FRAME_SIZE + FRAMES];
static size_t sizes[FRAMES];
static int variant, pairs[1 + FLOWS][2];

static void open_link(struct tnr_link *link, enum tnr_tls_role role)
{
	tnr_link_init(link, tnr_loop_create(), pairs[0][role]);
	if (variant & WITH_TLS)
		tnr_link_secure(link, tnr_tls_create(role, &psk),
				tnr_now() + PATIENCE);
	if (!(variant & WITH_FLOWS))
		return;
	tnr_link_number(link);
	for (int i = 1; i <= FLOWS; i++)
		add_flow(link, role, pairs[i][role]);
	while (!tnr_flows_are_open(link->flows))
		tnr_link_wait(link, TNR_FOREVER);
}

static void close_link(struct tnr_link *link)
{
	tnr_link_destroy(link);
	tnr_loop_destroy(link->loop);
}

static pthread_t start(int chosen, void *(*peer)(void *argument),
		       struct tnr_link *link)
{
	pthread_t thread;

	variant = chosen;
	random_fill(bytes, sizeof(bytes));
	for (size_t i = 0; i < FRAMES; i++)
		sizes[i] = i % 20 == 7 ? TNR_MAX_FRAME_SIZE :
					 random64() % (1 << random64() % 21);
	for (int i = 0; i <= FLOWS; i++)
		ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]));
	ck_assert(!pthread_create(&thread, NULL, peer, NULL));
	open_link(link, TNR_TLS_CLIENT);
	return thread;
}

/* As a session does: it spins for some turns, and then sleeps. */
static uint32_t await_frame(struct tnr_link *link, struct tnr_reader *frame,
			    unsigned int spins)
{
	uint32_t type;

	while (!(type = tnr_link_next(link, frame)) && !link->error) {
		if (spins) {
			spins--;
			tnr_link_push(link);
			tnr_loop_run(link->loop, 0);
			tnr_link_poll(link);
		} else {
			tnr_link_flush(link);
			tnr_loop_run(link->loop, link->error ? 0 : PATIENCE);
		}
	}
	return type;
}

static void send_frame(struct tnr_link *link, size_t index)
{
	tnr_link_send(link, FIRST_TYPE + index, bytes + index, sizes[index]);
	tnr_link_push(link);
}

static void expect_frame(struct tnr_link *link, size_t index)
{
	struct tnr_reader frame;

	ASSERT(await_frame(link, &frame, index % 3 * 50) == FIRST_TYPE + index);
	ASSERT(frame.left == sizes[index]);
	ASSERT(!memcmp(frame.next, bytes + index, frame.left));
}

static void *echo_frames(void *argument tnr_unused)
{
	struct tnr_reader frame;
	struct tnr_link link;
	uint32_t type = 0;

	open_link(&link, TNR_TLS_SERVER);
	while ((type = await_frame(&link, &frame, type % 2 * 50)))
		tnr_link_send(&link, type, frame.next, frame.left);
	close_link(&link);
	return NULL;
}

START_TEST(bursts_and_pauses_lose_and_change_nothing)
{
	struct tnr_link link;
	pthread_t peer = start(_i, echo_frames, &link);

	for (size_t sent = 0, echoed = 0; sent < FRAMES;) {
		for (int left = random64() % 30; left && sent < FRAMES; left--)
			send_frame(&link, sent++);
		if (random64() % 2)
			usleep(PAUSE_US);
		while (echoed < sent)
			expect_frame(&link, echoed++);
	}
	if (_i & WITH_FLOWS)
		ck_assert_uint_gt(link.flow_traffic.sent, 10 * link.bytes_sent);
	close_link(&link);
	pthread_join(peer, NULL);
}
END_TEST

static void *send_all_and_close(void *argument tnr_unused)
{
	struct tnr_link link;

	open_link(&link, TNR_TLS_SERVER);
	for (size_t i = 0; i < FRAMES; i++)
		send_frame(&link, i);
	/* A connection that fails takes with it what the others still carry. */
	if (variant & WITH_FLOWS)
		await_type(&link, TNR_FRAME_GOODBYE);
	tnr_link_drain(&link, tnr_now() + PATIENCE);
	close_link(&link);
	return NULL;
}

/* Its pauses let the flows fill all the room that there is, and sleep. */
START_TEST(a_slow_reader_gets_every_frame_before_the_end)
{
	struct tnr_reader frame;
	struct tnr_link link;
	pthread_t peer = start(_i, send_all_and_close, &link);

	for (size_t i = 0; i < FRAMES; i++) {
		if (i % 40 == 8)
			usleep(20 * PAUSE_US);
		expect_frame(&link, i);
	}
	if (_i & WITH_FLOWS)
		tnr_link_send(&link, TNR_FRAME_GOODBYE, NULL, 0);
	ck_assert(!await_frame(&link, &frame, 0));
	ck_assert_int_eq(link.error, -ESHUTDOWN);
	close_link(&link);
	pthread_join(peer, NULL);
}
END_TEST

static pthread_barrier_t checked;

static void *read_nothing(void *argument tnr_unused)
{
	struct tnr_link link;

	open_link(&link, TNR_TLS_SERVER);
	pthread_barrier_wait(&checked);
	close_link(&link);
	return NULL;
}

START_TEST(a_peer_that_does_not_read_lets_every_thread_sleep)
{
	struct tnr_link link;
	pthread_t peer;

	pthread_barrier_init(&checked, NULL, 2);
	peer = start(_i, read_nothing, &link);
	for (size_t i = 0; i < FRAMES; i++)
		send_frame(&link, i);
	do
		tnr_link_flush(&link);
	while (tnr_loop_run(link.loop, 50 * TNR_MS));
	ck_assert(tnr_link_congested(&link) && !link.error);
	pthread_barrier_wait(&checked);
	close_link(&link);
	pthread_join(peer, NULL);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("transport");

	tcase_set_timeout(tests, 120);
	tcase_add_loop_test(tests, bursts_and_pauses_lose_and_change_nothing, 0,
			    VARIANTS);
	tcase_add_loop_test(tests,
			    a_slow_reader_gets_every_frame_before_the_end, 0,
			    VARIANTS);
	tcase_add_loop_test(tests,
			    a_peer_that_does_not_read_lets_every_thread_sleep,
			    0, VARIANTS);
	return unit_run("transport", tests);
}
