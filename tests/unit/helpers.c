// SPDX-License-Identifier: MIT
/* Work shared among helpers, whether they spin, sleep or do not exist. */
#include "lib/pages/helpers.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <unistd.h>

#define MOST_ITEMS 700

static const char *const helper_counts[] = { "0", "1", "3" };

static void count_visit(void *context, size_t index)
{
	((unsigned int *)context)[index]++;
}

START_TEST(each_item_is_done_once_before_the_return)
{
	struct tnr_helpers helpers;

	setenv("TNR_HELPERS", helper_counts[_i], 1);
	tnr_helpers_init(&helpers);
	for (int round = 0; round < 300; round++) {
		unsigned int visits[MOST_ITEMS] = { 0 };
		size_t count = random64() % MOST_ITEMS;

		tnr_helpers_run(&helpers, count_visit, visits, count,
				(void *)(count * 7 * TNR_PAGE_SIZE));
		for (size_t i = 0; i < MOST_ITEMS; i++)
			ASSERT(visits[i] == (i < count));
		if (round % 50 == 0)
			usleep(3000);
	}
	ck_assert_uint_eq(helpers.started,
			  strtoul(helper_counts[_i], NULL, 10));
	tnr_helpers_destroy(&helpers);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("helpers");

	tcase_add_loop_test(tests, each_item_is_done_once_before_the_return, 0,
			    ARRAY_SIZE(helper_counts));
	return unit_run("helpers", tests);
}
