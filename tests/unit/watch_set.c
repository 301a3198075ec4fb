// SPDX-License-Identifier: MIT
/*
 * Settling. The other processor is played by a hook in the page operations, so
 * that it can store between any two looks at a page.
 */
#include "lib/pages/watch_set.h"
#include "tests/unit/unit.h"

#define PAGES 6
#define FLAG_PAGE 3

static _Alignas(TNR_PAGE_SIZE) uint8_t memory[PAGES][TNR_PAGE_SIZE];
static struct tnr_watch *watches[PAGES];
static struct tnr_watch_set set;

static struct tnr_page_ops hooked;
static void (*meddle)(void);

static bool equal_after_meddling(const uint8_t *live, const uint8_t *twin)
{
	meddle();
	return tnr_page_sse2.equal(live, twin);
}

static void start(void (*hook)(void))
{
	tnr_watch_set_init(&set);
	for (uint32_t page = 0; page < PAGES; page++) {
		watches[page] = tnr_watch_set_add(
			&set, page % 2 ? TNR_LANE_QUICK : TNR_LANE_BULK,
			memory[page], false);
		watches[page]->page = page;
	}
	tnr_watch_set_fill(&set);
	if (!hook)
		return;
	meddle = hook;
	hooked = *tnr_page;
	hooked.equal = equal_after_meddling;
	tnr_page = &hooked;
}

START_TEST(a_change_is_found_once_and_in_its_lane)
{
	start(NULL);
	ck_assert(tnr_watch_set_snapshot(&set) && !set.moved.count);

	memory[2][70] = 1;
	for (int turn = 0; turn < PAGES; turn++)
		ck_assert(!tnr_watch_set_poll(&set));
	ck_assert(tnr_watch_set_snapshot(&set));
	ck_assert_uint_eq(set.moved.count, 1);
	ck_assert_uint_eq(watches[2]->changes->lines, 1 << 1);
	ck_assert_uint_eq(watches[2]->changes->masks[1], 1 << 6);

	tnr_watch_set_clear(&set);
	ck_assert(tnr_watch_set_snapshot(&set) && !set.moved.count);
}
END_TEST

START_TEST(polls_come_round_to_every_quick_page)
{
	start(NULL);
	for (int page = 1; page < PAGES; page += 2) {
		memory[page][0] = 1;
		ck_assert(tnr_watch_set_poll(&set) || tnr_watch_set_poll(&set));
		ck_assert_ptr_eq(set.moved.items[0], watches[page]);
		tnr_watch_set_clear(&set);
	}
}
END_TEST

START_TEST(a_lively_page_is_watched_in_every_line)
{
	start(NULL);
	for (size_t line = 0; line < TNR_PAGE_LINES; line++) {
		int polls = 1;

		memory[FLAG_PAGE][line * TNR_LINE_SIZE]++;
		while (!tnr_watch_set_poll(&set))
			ASSERT(++polls <= TNR_LIVELY_PAGES);
		tnr_watch_set_clear(&set);

		memory[FLAG_PAGE][line * TNR_LINE_SIZE]++;
		ASSERT(tnr_watch_set_poll(&set));
		tnr_watch_set_clear(&set);
	}
}
END_TEST

START_TEST(a_flagless_page_starts_no_batch_and_misses_none)
{
	start(NULL);
	watches[FLAG_PAGE]->flagless = true;
	memory[FLAG_PAGE][0] = 1;
	for (int turn = 0; turn < PAGES; turn++)
		ck_assert(!tnr_watch_set_poll(&set));
	ck_assert(tnr_watch_set_snapshot(&set) && !set.moved.count);
	tnr_watch_set_complete(&set);
	ck_assert_uint_eq(watches[FLAG_PAGE]->changes->lines, 1);
}
END_TEST

static uint64_t stores;
static unsigned int store_chance;

/* Store number N goes to a page of a fixed, shuffled order. */
static unsigned int page_of_store(uint64_t number)
{
	return number * 5 % PAGES;
}

static void store_sometimes(void)
{
	while (random64() % 100 < store_chance) {
		stores++;
		tnr_put64(memory[page_of_store(stores)], 0, stores);
	}
}

static void expect_one_instant(bool excuse_restless)
{
	bool counts[PAGES];
	uint64_t last = 0;

	for (int page = 0; page < PAGES; page++) {
		counts[page] = !excuse_restless || !watches[page]->restless;
		if (counts[page])
			last = tnr_max(last, tnr_get64(watches[page]->twin, 0));
	}
	for (uint64_t store = last; store && store + PAGES > last; store--)
		if (counts[page_of_store(store)])
			ASSERT(tnr_get64(watches[page_of_store(store)]->twin,
					 0) == store);
}

/* The writer stands still for as long as this takes. */
static bool snapshot_from_copies(void)
{
	static _Alignas(TNR_PAGE_SIZE) uint8_t copies[PAGES][TNR_PAGE_SIZE];

	for (size_t i = 0; i < set.restless.count; i++)
		memcpy(copies[i], set.restless.items[i]->live, TNR_PAGE_SIZE);
	return tnr_watch_set_snapshot_from(&set, copies[0]);
}

START_TEST(a_snapshot_has_all_stores_before_its_last)
{
	unsigned int failures = 0;

	start(store_sometimes);
	for (int round = 0; round < 3000; round++) {
		bool consistent;

		store_chance = round % 50;
		tnr_watch_set_clear(&set);
		consistent = tnr_watch_set_snapshot(&set);
		expect_one_instant(true);
		failures += !consistent;
		while (!consistent)
			consistent = snapshot_from_copies();
		expect_one_instant(false);
	}
	ck_assert(failures > 300 && failures < 2700);
}
END_TEST

static void never_stop(void)
{
	tnr_put64(memory[FLAG_PAGE], 0, ++stores);
}

START_TEST(a_page_that_never_rests_is_named_and_delays_no_other)
{
	start(never_stop);
	memory[0][0] = 1;
	ck_assert(!tnr_watch_set_snapshot(&set));
	ck_assert(watches[0]->twin[0]);
	for (int page = 0; page < PAGES; page++)
		ck_assert(watches[page]->restless == (page == FLAG_PAGE));
}
END_TEST

/* The store to the open page comes after the snapshot's moment. */
START_TEST(a_closed_page_is_compared_last_and_no_other_with_it)
{
	start(NULL);
	memory[0][0] = 1;
	watches[0]->closed = true;
	ck_assert(tnr_watch_set_snapshot(&set) && !set.moved.count);

	memory[1][0] = 1;
	tnr_watch_set_complete(&set);
	ck_assert_uint_eq(set.moved.count, 1);
	ck_assert(watches[0]->twin[0] && !watches[1]->twin[0]);
}
END_TEST

START_TEST(batches_go_by_runs_with_flags_last)
{
	static const uint32_t order[] = { 1, 2, 4, 5, 0 };

	start(NULL);
	watches[0]->rank = tnr_region_rank(0, TNR_REGION_FLAGS);
	for (int page = PAGES; page--;)
		if (page != FLAG_PAGE)
			tnr_watch_set_touch(&set, watches[page]);
	tnr_watch_array_sort(&set.moved);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		ck_assert_uint_eq(set.moved.items[i]->page, order[i]);
	ck_assert_uint_eq(tnr_watch_run_end(&set.moved, 0, 64), 2);
	ck_assert_uint_eq(tnr_watch_run_end(&set.moved, 2, 1), 3);
}
END_TEST

START_TEST(a_used_twin_starts_afresh)
{
	memset(memory, 7, sizeof(memory));
	start(NULL);
	tnr_watch_set_remove(&set, watches[0]);
	watches[0] = tnr_watch_set_add(&set, TNR_LANE_BULK, memory[0], true);
	ck_assert_uint_eq(tnr_watch_set_count(&set), PAGES);
	ck_assert(tnr_watch_set_snapshot(&set));
	ck_assert_uint_eq(watches[0]->changes->lines, UINT64_MAX);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("watch_set");

	tcase_add_test(tests, a_change_is_found_once_and_in_its_lane);
	tcase_add_test(tests, a_snapshot_has_all_stores_before_its_last);
	tcase_add_test(tests,
		       a_page_that_never_rests_is_named_and_delays_no_other);
	tcase_add_test(tests,
		       a_closed_page_is_compared_last_and_no_other_with_it);
	tcase_add_test(tests, batches_go_by_runs_with_flags_last);
	tcase_add_test(tests, a_used_twin_starts_afresh);
	tcase_add_test(tests, polls_come_round_to_every_quick_page);
	tcase_add_test(tests, a_lively_page_is_watched_in_every_line);
	tcase_add_test(tests, a_flagless_page_starts_no_batch_and_misses_none);
	return unit_run("watch_set", tests);
}
