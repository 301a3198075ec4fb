// SPDX-License-Identifier: MIT
/* The worker's turns are played on a clock of the test's own. */
#include "gpud/worker/dwell.h"
#include "tests/unit/unit.h"

#define TURN (TNR_US / 4)
#define SEND (6 * TNR_US)
#define ROUND (40 * TNR_US)
#define ROUNDS 400

struct outcome {
	unsigned int sends;
	/* From the last write to the look that found it. */
	uint64_t delay;
};

static struct tnr_dwell dwell;
static uint64_t now = TNR_SECOND;

/* Each round has a doorbell, and then two writes at these times. */
static struct outcome play(uint64_t first, uint64_t last)
{
	struct outcome outcome = { 0 };

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = now;
		unsigned int found = 0;

		tnr_dwell_rung(&dwell, now);
		for (; now < start + ROUND; now += TURN) {
			unsigned int written =
				(now >= start + first) + (now >= start + last);

			if (tnr_dwell_holds(&dwell, now) || written == found)
				continue;
			found = written;
			if (found == 2)
				outcome.delay += now - (start + last);
			tnr_dwell_found(&dwell, now);
			outcome.sends++;
			now += SEND;
		}
		ASSERT(found == 2);
	}
	return outcome;
}

START_TEST(two_close_writes_come_to_share_a_send)
{
	struct outcome outcome = play(3 * TNR_US, 5 * TNR_US);

	ck_assert_uint_lt(outcome.sends, ROUNDS * 9 / 8);
	ck_assert_uint_lt(outcome.delay, ROUNDS * TNR_US);
}
END_TEST

START_TEST(a_pause_that_serves_nothing_is_unlearned)
{
	play(3 * TNR_US, 9 * TNR_US);
	play(TNR_US, TNR_US);
	ck_assert_uint_eq(play(TNR_US, TNR_US).delay, 0);
}
END_TEST

START_TEST(doorbells_without_end_do_not_stop_the_looking)
{
	unsigned int looks = 0;

	dwell.times[0] = dwell.times[1] = 10 * TNR_US;
	for (uint64_t end = now + TNR_MS; now < end; now += TNR_US) {
		tnr_dwell_rung(&dwell, now);
		looks += !tnr_dwell_holds(&dwell, now);
	}
	ck_assert_uint_ge(looks, 50);
}
END_TEST

START_TEST(only_the_second_doorbell_waits_and_only_briefly)
{
	ck_assert(tnr_dwell_may_ring(&dwell, now));
	tnr_dwell_rung(&dwell, now);
	ck_assert(!tnr_dwell_may_ring(&dwell, now + TNR_US));
	now += SEND;
	for (int i = 0; i < ROUNDS; i++) {
		ck_assert(tnr_dwell_may_ring(&dwell, now));
		tnr_dwell_rung(&dwell, now);
	}
	tnr_dwell_found(&dwell, now);
	ck_assert(tnr_dwell_may_ring(&dwell, now));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("dwell");

	tcase_add_test(tests, two_close_writes_come_to_share_a_send);
	tcase_add_test(tests, a_pause_that_serves_nothing_is_unlearned);
	tcase_add_test(tests, doorbells_without_end_do_not_stop_the_looking);
	tcase_add_test(tests, only_the_second_doorbell_waits_and_only_briefly);
	return unit_run("dwell", tests);
}
