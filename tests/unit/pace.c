// SPDX-License-Identifier: MIT
/* A polling thread's turns are played on a clock of the test's own. */
#include "lib/io/pace.h"
#include "tests/unit/unit.h"

#define SLICE (4 * TNR_MS)
#define TURN (10 * TNR_US)

static struct tnr_pace pace = { .crowded = true };
static uint64_t now = TNR_SECOND;

static void yield_for(uint64_t time)
{
	tnr_pace_yielded(&pace, now, now + time);
	now += time;
}

static uint64_t timeout_after_activity(void)
{
	pace.active_at = now;
	return tnr_pace_timeout(&pace, now, false);
}

/* Returns the time that yields lost to a thread that never gives way. */
static uint64_t share_for(uint64_t duration)
{
	uint64_t lost = 0;

	for (uint64_t end = now + duration; now < end; now += TURN) {
		if (timeout_after_activity())
			continue;
		yield_for(SLICE);
		lost += SLICE;
	}
	return lost;
}

START_TEST(a_thread_with_its_own_cpu_spins)
{
	for (int turn = 0; turn < 1000; turn++) {
		yield_for(random64() % (100 * TNR_US));
		ASSERT(!timeout_after_activity());
	}
}
END_TEST

START_TEST(a_shared_cpu_costs_few_time_slices)
{
	ck_assert_uint_lt(share_for(TNR_SECOND), TNR_SECOND / 30);
}
END_TEST

START_TEST(spinning_resumes_once_the_cpu_is_free)
{
	share_for(10 * TNR_SECOND);
	now += 300 * TNR_MS;
	ck_assert_uint_eq(timeout_after_activity(), 0);
}
END_TEST

START_TEST(a_chance_stall_is_soon_forgotten)
{
	share_for(TNR_SECOND);
	now += TNR_SECOND;
	for (int stall = 0; stall < 10; stall++) {
		yield_for(SLICE);
		now += 2 * TNR_MS;
		ck_assert_uint_eq(timeout_after_activity(), 0);
		now += 50 * TNR_MS;
	}
}
END_TEST

/* What follows activity may have nothing to wake the thread. */
START_TEST(naps_in_place_of_a_spin_are_short_and_end_in_sleep)
{
	uint64_t nap;

	share_for(100 * TNR_MS);
	ck_assert_uint_le(timeout_after_activity(), 20 * TNR_US);
	for (; !tnr_pace_at_rest(&pace, now); now += nap) {
		nap = tnr_pace_timeout(&pace, now, false);
		ASSERT(nap && nap < TNR_MS);
	}
	ck_assert_uint_eq(tnr_pace_timeout(&pace, now, false), TNR_SECOND);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("pace");

	tcase_add_test(tests, a_thread_with_its_own_cpu_spins);
	tcase_add_test(tests, a_shared_cpu_costs_few_time_slices);
	tcase_add_test(tests, spinning_resumes_once_the_cpu_is_free);
	tcase_add_test(tests, a_chance_stall_is_soon_forgotten);
	tcase_add_test(tests,
		       naps_in_place_of_a_spin_are_short_and_end_in_sleep);
	return unit_run("pace", tests);
}
