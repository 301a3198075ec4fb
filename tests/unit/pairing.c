// SPDX-License-Identifier: MIT
#include "forwarder/core/memory/pairing.h"
#include "tests/unit/unit.h"

#define ROUNDS 900

enum second_submit {
	NEVER,
	AT_ONCE,
	/* Too late for a wait, but before a send of the first has ended. */
	DURING_SEND,
	IN_THE_SAME_LOOK,
};

static struct tnr_pairing pairing;
static uint64_t batches;

/* Each round ends in a batch from gpud. Returns how many had a wait. */
static unsigned int play(enum second_submit second, unsigned int rounds)
{
	unsigned int waits = 0;

	while (rounds--) {
		bool waited, followed;

		batches++;
		ck_assert(!tnr_pairing_note(&pairing, 0, batches));
		waited = tnr_pairing_note(
			&pairing, second == IN_THE_SAME_LOOK ? 2 : 1, batches);
		followed = second == AT_ONCE ||
			   (second == DURING_SEND && !waited);
		ck_assert(!tnr_pairing_note(&pairing, followed, batches));
		waits += waited;
	}
	return waits;
}

START_TEST(pairs_come_to_be_waited_for)
{
	play(AT_ONCE, 10);
	ck_assert_uint_eq(play(AT_ONCE, ROUNDS), ROUNDS);
}
END_TEST

START_TEST(lone_submits_are_never_held)
{
	ck_assert_uint_eq(play(NEVER, ROUNDS), 0);
}
END_TEST

START_TEST(waiting_outlasts_a_miss_but_not_a_change_of_habit)
{
	play(AT_ONCE, ROUNDS);
	play(NEVER, 1);
	ck_assert_uint_eq(play(AT_ONCE, ROUNDS), ROUNDS);
	ck_assert_uint_le(play(NEVER, ROUNDS), 4);
}
END_TEST

START_TEST(a_pair_that_is_whole_needs_no_wait_and_costs_no_trust)
{
	play(AT_ONCE, ROUNDS);
	ck_assert_uint_eq(play(IN_THE_SAME_LOOK, ROUNDS), 0);
	ck_assert_uint_eq(play(AT_ONCE, 1), 1);
}
END_TEST

START_TEST(few_waits_are_in_vain)
{
	ck_assert_uint_le(play(DURING_SEND, ROUNDS), ROUNDS / 9);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("pairing");

	tcase_add_test(tests, pairs_come_to_be_waited_for);
	tcase_add_test(tests, lone_submits_are_never_held);
	tcase_add_test(tests,
		       waiting_outlasts_a_miss_but_not_a_change_of_habit);
	tcase_add_test(tests,
		       a_pair_that_is_whole_needs_no_wait_and_costs_no_trust);
	tcase_add_test(tests, few_waits_are_in_vain);
	return unit_run("pairing", tests);
}
