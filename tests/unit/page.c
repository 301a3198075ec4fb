// SPDX-License-Identifier: MIT
/* Each set of page operations that this CPU can run, against plain loops. */
#include "lib/pages/page.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <stdatomic.h>

#define ROUNDS 500

static const struct tnr_page_ops *const all[] = { &tnr_page_sse2,
						  &tnr_page_avx2,
						  &tnr_page_avx512 };

static _Alignas(TNR_PAGE_SIZE) uint8_t live[TNR_PAGE_SIZE], twin[TNR_PAGE_SIZE];

static int runnable(void)
{
	return __builtin_cpu_supports("avx512bw") ? 3 :
	       __builtin_cpu_supports("avx2")	  ? 2 :
						    1;
}

START_TEST(equal_sees_any_one_bit)
{
	random_fill(live, sizeof(live));
	all[_i]->copy(twin, live);
	ck_assert_mem_eq(twin, live, sizeof(live));
	for (size_t at = 0; at < sizeof(live); at++) {
		ASSERT(all[_i]->equal(live, twin));
		live[at] ^= 1 << at % 8;
		ASSERT(!all[_i]->equal(live, twin));
		live[at] = twin[at];
	}
}
END_TEST

/* Two scans in a row, since the second must add to what the first found. */
START_TEST(diff_finds_exactly_the_changed_bytes)
{
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t expected[TNR_PAGE_LINES] = { 0 };
		struct tnr_changes changes;

		memset(&changes, 0xff, sizeof(changes));
		changes.lines = changes.partial = 0;
		for (int scan = 0; scan < 2; scan++) {
			bool any;

			random_scribble(live, sizeof(live));
			any = memcmp(live, twin, sizeof(live));
			for (size_t at = 0; at < sizeof(live); at++)
				if (live[at] != twin[at])
					expected[at / 64] |= 1ULL << at % 64;
			ASSERT(all[_i]->diff(live, twin, &changes) == any);
			ASSERT(!memcmp(live, twin, sizeof(live)));
		}
		for (int line = 0; line < TNR_PAGE_LINES; line++)
			ASSERT(tnr_changes_mask(&changes, line) ==
				       expected[line] &&
			       (changes.lines >> line & 1) == !!expected[line]);
	}
}
END_TEST

static void check_merge(void (*merge)(uint8_t *, const uint8_t *, uint64_t))
{
	for (int round = 0; round < 4 * ROUNDS; round++) {
		uint64_t masks[] = { 0, TNR_ALL_BYTES, random64(),
				     1ULL << round % 64,
				     0xffffULL << round % 64 };
		uint64_t mask = masks[random64() % ARRAY_SIZE(masks)];
		uint8_t unaligned[TNR_LINE_SIZE + 1];

		random_fill(unaligned, sizeof(unaligned));
		random_fill(live, 3 * TNR_LINE_SIZE);
		memcpy(twin, live, 3 * TNR_LINE_SIZE);
		tnr_for_each_bit(at, mask)
			twin[TNR_LINE_SIZE + at] = unaligned[1 + at];
		merge(live + TNR_LINE_SIZE, unaligned + 1, mask);
		ASSERT(!memcmp(live, twin, 3 * TNR_LINE_SIZE));
	}
}

START_TEST(merge_stores_exactly_its_mask)
{
	check_merge(all[_i]->merge);
}
END_TEST

/* Both from and onto other bytes, so that one too many shows. */
START_TEST(blend_stores_exactly_its_changes)
{
	_Alignas(TNR_LINE_SIZE) uint8_t expected[TNR_PAGE_SIZE];
	uint8_t unaligned[TNR_PAGE_SIZE + 1];

	for (int round = 0; round < ROUNDS; round++) {
		struct tnr_changes changes = { .lines = random64() };
		const uint8_t *data = unaligned + 1;

		changes.partial = changes.lines & random64();
		random_fill(changes.masks, sizeof(changes.masks));
		random_fill(unaligned, sizeof(unaligned));
		random_fill(twin, sizeof(twin));
		memcpy(expected, twin, sizeof(twin));
		tnr_for_each_bit(line, changes.lines) {
			tnr_for_each_bit(at, tnr_changes_mask(&changes, line))
				expected[line * TNR_LINE_SIZE + at] = data[at];
			data += TNR_LINE_SIZE;
		}
		all[_i]->blend(twin, unaligned + 1, &changes);
		ASSERT(!memcmp(twin, expected, sizeof(twin)));
	}
}
END_TEST

START_TEST(device_merge_stores_exactly_its_mask)
{
	check_merge(tnr_merge_device);
}
END_TEST

static atomic_bool counted;

/* It races on purpose, as a GPU does. */
__attribute__((no_sanitize("thread"))) static void *
count_in_second_byte(void *argument tnr_unused)
{
	volatile uint8_t *byte = live + 1;

	for (unsigned int count = 0; count < 5000000; count++) {
		ASSERT(*byte == (uint8_t)count);
		*byte = count + 1;
	}
	counted = true;
	return NULL;
}

START_TEST(merge_never_undoes_a_store_beside_it)
{
	pthread_t counter;

	ck_assert(!pthread_create(&counter, NULL, count_in_second_byte, NULL));
	while (!counted)
		all[_i]->merge(live, twin, ~2ULL);
	pthread_join(counter, NULL);
}
END_TEST

/* The two hosts may have different CPUs. */
START_TEST(hashes_agree_and_depend_on_the_content)
{
	struct tnr_hash before, after;

	random_fill(live, sizeof(live));
	before = tnr_page_sse2.hash(live);
	after = all[_i]->hash(live);
	ck_assert_mem_eq(&before, &after, sizeof(before));
	live[TNR_PAGE_SIZE - 1]++;
	after = all[_i]->hash(live);
	ck_assert(before.low != after.low && before.high != after.high);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("page");

	tcase_add_loop_test(tests, equal_sees_any_one_bit, 0, runnable());
	tcase_add_loop_test(tests, diff_finds_exactly_the_changed_bytes, 0,
			    runnable());
	tcase_add_loop_test(tests, merge_stores_exactly_its_mask, 0,
			    runnable());
	tcase_add_loop_test(tests, blend_stores_exactly_its_changes, 0,
			    runnable());
	tcase_add_test(tests, device_merge_stores_exactly_its_mask);
	tcase_add_loop_test(tests, merge_never_undoes_a_store_beside_it, 0,
			    runnable());
	tcase_add_loop_test(tests, hashes_agree_and_depend_on_the_content, 0,
			    runnable());
	return unit_run("page", tests);
}
