// SPDX-License-Identifier: MIT
/* What a worker tells its client of the pages that it has lent. */
#include "gpud/worker/worker.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

#define PAGES 2
#define LEASE (8 * TNR_MS)
#define DATA 0
#define FLAG 1

/* The type of the frame that names each page, or 0. */
struct batch {
	uint32_t pages[PAGES];
};

static _Alignas(TNR_PAGE_SIZE) uint64_t memory[PAGES][TNR_PAGE_SIZE / 8];
static struct tnr_watch *watches[PAGES];
static struct tnr_real_region region = {
	/* Unlike registered memory, this may change while no channel runs. */
	.backing = TNR_BACKING_SYSTEM,
	.id = 1,
	.base = (uint8_t *)memory,
	.pages = PAGES,
	.watches = watches
};
static struct tnr_worker worker;
static struct tnr_link client;
static const struct tnr_page_ops *real_ops;

static void start_worker(void)
{
	int pair[2];

	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	worker.loop = tnr_loop_create();
	tnr_link_init(&worker.link, worker.loop, pair[0]);
	tnr_link_init(&client, worker.loop, pair[1]);
	tnr_watch_set_init(&worker.watched);
	tnr_map_put(&worker.regions, region.id, &region);
}

static void fetch_all(void)
{
	const struct tnr_wire_fetch fetch = { .region = region.id,
					      .count = PAGES,
					      .flags = TNR_FETCH_PUSH,
					      .lease_us = LEASE / TNR_US };
	struct tnr_reader frame = { (void *)&fetch, sizeof(fetch) };

	ck_assert(!tnr_lease_fetch(&worker, &frame));
}

static void note_frame(struct batch *batch, uint32_t type,
		       struct tnr_reader frame)
{
	const struct tnr_wire_pages *run =
		tnr_reader_get(&frame, struct tnr_wire_pages);

	for (uint32_t i = 0; i < run->count; i++) {
		ck_assert_uint_eq(batch->pages[run->first + i], 0);
		batch->pages[run->first + i] = type;
	}
}

static struct batch send_batch(void)
{
	struct batch batch = { 0 };
	struct tnr_reader frame;
	uint32_t type;

	tnr_send_changes_back(&worker);
	tnr_link_send(&worker.link, TNR_FRAME_FAREWELL, "", 0);
	while ((type = tnr_link_next(&client, &frame)) != TNR_FRAME_FAREWELL) {
		if (!type) {
			tnr_link_flush(&worker.link);
			tnr_link_flush(&client);
			tnr_loop_run(worker.loop, TNR_SECOND);
		} else if (type != TNR_FRAME_COMMIT) {
			note_frame(&batch, type, frame);
		}
	}
	return batch;
}

static void lend_all(void)
{
	fetch_all();
	ck_assert_uint_eq(send_batch().pages[DATA], TNR_FRAME_CONTENT);
}

START_TEST(a_page_that_has_come_to_rest_is_patched)
{
	struct batch batch;

	lend_all();
	memory[DATA][0]++;
	batch = send_batch();
	ck_assert_uint_eq(batch.pages[DATA], TNR_FRAME_PATCH);
	ck_assert_uint_eq(batch.pages[FLAG], 0);
}
END_TEST

/* A GPU that writes again before each look. */
static bool equal_after_a_write(const uint8_t *live, const uint8_t *twin)
{
	memory[DATA][0]++;
	return real_ops->equal(live, twin);
}

/* No copy of it is known to be as new as the flag, or whole. */
START_TEST(a_page_that_never_rests_goes_stale)
{
	struct tnr_page_ops spy = *tnr_page;
	struct batch batch;

	lend_all();
	real_ops = tnr_page;
	spy.equal = equal_after_a_write;
	tnr_page = &spy;

	memory[FLAG][0]++;
	batch = send_batch();
	ck_assert_uint_eq(batch.pages[DATA], TNR_FRAME_STALE);
	ck_assert_uint_eq(batch.pages[FLAG], TNR_FRAME_PATCH);
}
END_TEST

static unsigned int looks;

/* A GPU that writes its data and then its flag, before each of many looks. */
static bool equal_after_a_round(const uint8_t *live, const uint8_t *twin)
{
	if (looks++ < 20000)
		memory[FLAG][0] = ++memory[DATA][0];
	return real_ops->equal(live, twin);
}

/* A page that is being fetched cannot go stale instead. */
START_TEST(a_fetch_waits_for_a_consistent_snapshot)
{
	struct tnr_page_ops spy = *tnr_page;

	real_ops = tnr_page;
	spy.equal = equal_after_a_round;
	tnr_page = &spy;
	fetch_all();
	ck_assert_uint_eq(send_batch().pages[FLAG], TNR_FRAME_CONTENT);
	ck_assert_uint_eq(tnr_get64(watches[DATA]->twin, 0),
			  tnr_get64(watches[FLAG]->twin, 0));
}
END_TEST

START_TEST(pinned_pages_wait_for_a_slow_client)
{
	const struct tnr_wire_pages run = { .region = region.id,
					    .count = PAGES };
	struct tnr_reader frame = { (void *)&run, sizeof(run) };
	unsigned int sent = 0;

	region.backing = TNR_BACKING_ANONYMOUS;
	ck_assert(!tnr_lease_keep(&worker, &frame));
	/* A kernel runs. */
	worker.channels.grids.untracked = true;
	for (int i = 0; i < 100; i++) {
		memory[DATA][0]++;
		worker.now = TNR_FOREVER;
		sent += tnr_send_back_poll(&worker);
	}
	ck_assert_uint_eq(sent, TNR_UNCONFIRMED_BATCHES);

	worker.unconfirmed--;
	ck_assert(tnr_send_back_poll(&worker));
	ck_assert_uint_eq(tnr_get64(watches[DATA]->twin, 0), 100);
}
END_TEST

static void expire_at(uint64_t now)
{
	tnr_lease_expire(&worker.watched, now);
	tnr_lease_end_closed(&worker);
}

START_TEST(a_lease_ends_when_its_term_is_over)
{
	uint64_t start = tnr_now();

	lend_all();
	expire_at(start + LEASE - 1);
	ck_assert_uint_eq(send_batch().pages[DATA], 0);
	expire_at(tnr_now() + LEASE);
	ck_assert_uint_eq(send_batch().pages[DATA], TNR_FRAME_STALE);
}
END_TEST

/* The client asks again for pages whose lease is just running out. */
START_TEST(no_lease_ends_before_its_page_is_delivered)
{
	lend_all();
	fetch_all();
	expire_at(tnr_now() + LEASE);
	ck_assert_uint_eq(send_batch().pages[DATA], TNR_FRAME_CONTENT);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("worker_send");

	tcase_add_checked_fixture(tests, start_worker, NULL);
	tcase_add_test(tests, a_page_that_has_come_to_rest_is_patched);
	tcase_add_test(tests, a_page_that_never_rests_goes_stale);
	tcase_add_test(tests, a_fetch_waits_for_a_consistent_snapshot);
	tcase_add_test(tests, pinned_pages_wait_for_a_slow_client);
	tcase_add_test(tests, a_lease_ends_when_its_term_is_over);
	tcase_add_test(tests, no_lease_ends_before_its_page_is_delivered);
	return unit_run("worker_send", tests);
}
