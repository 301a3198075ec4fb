// SPDX-License-Identifier: MIT
/* Patches on the wire, and the order in which a batch of them lands. */
#include "lib/pages/patch.h"
#include "tests/unit/unit.h"

#define PAGES 3
#define SIZE (PAGES * TNR_PAGE_SIZE)
#define ROUNDS 300

/* One host changes @source, which was as @twin, and the other has @target. */
static _Alignas(TNR_PAGE_SIZE) uint8_t source[SIZE], twin[SIZE], target[SIZE];
static struct tnr_landing landing;
static struct tnr_helpers helpers;
static _Alignas(8) uint8_t wire[PAGES][2 * TNR_PAGE_SIZE];
static struct tnr_patch patches[PAGES];

static struct tnr_reader encode(size_t page)
{
	struct tnr_changes changes = { 0 };
	size_t at = page * TNR_PAGE_SIZE;

	tnr_page->diff(source + at, twin + at, &changes);
	tnr_patch_encode(wire[page], &changes, twin + at);
	return (struct tnr_reader){ wire[page], tnr_patch_size(&changes) };
}

static void carry(void)
{
	for (size_t page = 0; page < PAGES; page++) {
		struct tnr_reader in = encode(page);

		ASSERT(tnr_patch_decode(&in, &patches[page]) && !in.left);
		patches[page].live = target + page * TNR_PAGE_SIZE;
	}
}

static void start_landing(bool device)
{
	carry();
	tnr_landing_add(&landing, &helpers, patches, PAGES, 1, device);
}

/* The target has bytes of its own, which must stay where nothing changed. */
static void change_both(uint8_t expected[SIZE])
{
	random_scribble(source, SIZE);
	random_scribble(target, SIZE);
	for (size_t at = 0; at < SIZE; at++)
		expected[at] = source[at] != twin[at] ? source[at] : target[at];
}

START_TEST(a_round_trip_carries_exactly_the_changes)
{
	uint8_t expected[SIZE];

	for (int round = 0; round < ROUNDS; round++) {
		change_both(expected);
		carry();
		tnr_patches_apply(&helpers, patches, PAGES);
		ASSERT(!memcmp(target, expected, SIZE));
	}
}
END_TEST

START_TEST(a_landing_ends_with_exactly_the_changes)
{
	uint8_t expected[SIZE];

	for (int round = 0; round < ROUNDS; round++) {
		change_both(expected);
		start_landing(round % 2);
		tnr_landing_finish(&landing);
		ASSERT(!memcmp(target, expected, SIZE));
	}
}
END_TEST

START_TEST(a_short_or_inconsistent_patch_is_refused)
{
	const uint64_t mask_without_line[16] = { 1, 2 };
	struct tnr_reader in = { (void *)mask_without_line,
				 sizeof(mask_without_line) };
	struct tnr_patch patch;

	ck_assert(!tnr_patch_decode(&in, &patch));
	memset(source + 10, 1, 200);
	for (size_t size = encode(0).left; size--;) {
		in = (struct tnr_reader){ wire[0], size };
		ASSERT(!tnr_patch_decode(&in, &patch));
	}
}
END_TEST

START_TEST(edges_and_words_wait_for_the_end)
{
	const size_t first = 1024, end = TNR_PAGE_SIZE + 1024, word = 8;

	memset(source + word, 1, 4);
	memset(source + first, 1, end - first);
	start_landing(false);
	for (size_t at = 0; at < SIZE; at++)
		ASSERT(target[at] == (at >= first + TNR_LINE_SIZE &&
				      at < end - TNR_LINE_SIZE));
	tnr_landing_finish(&landing);
	ck_assert_mem_eq(target, source, SIZE);
}
END_TEST

static void merge_flag_last(uint8_t *live, const uint8_t *line, uint64_t mask)
{
	ASSERT(!target[0]);
	tnr_merge_atomic(live, line, mask);
}

START_TEST(a_word_lands_after_data_that_lies_behind_it)
{
	struct tnr_page_ops spy = *tnr_page;

	spy.merge = merge_flag_last;
	tnr_page = &spy;
	source[0] = 1;
	memset(source + 500, 1, 40);
	memset(source + TNR_PAGE_SIZE, 1, TNR_PAGE_SIZE);
	start_landing(false);
	tnr_landing_finish(&landing);
	ck_assert_mem_eq(target, source, SIZE);
}
END_TEST

static void merge_outer_words_last(uint8_t *live, const uint8_t *line,
				   uint64_t mask)
{
	if (live != target && live != target + SIZE - TNR_LINE_SIZE)
		ASSERT(!target[0] && !target[SIZE - 1]);
	tnr_merge_atomic(live, line, mask);
}

START_TEST(of_scattered_words_the_outer_ones_land_last)
{
	struct tnr_page_ops spy = *tnr_page;

	spy.merge = merge_outer_words_last;
	tnr_page = &spy;
	for (size_t at = 0; at < SIZE - 128; at += 136)
		source[at] = 1;
	source[SIZE - 1] = 1;
	start_landing(false);
	tnr_landing_finish(&landing);
	ck_assert_mem_eq(target, source, SIZE);
}
END_TEST

#define ARRAY_WORDS 26
#define FLAG_AT ROUND_UP(ARRAY_WORDS * sizeof(uint64_t), TNR_LINE_SIZE)

static void merge_before_flag(uint8_t *live, const uint8_t *line, uint64_t mask)
{
	ASSERT(!target[FLAG_AT]);
	tnr_merge_atomic(live, line, mask);
}

/* The batch before may have caught the writer anywhere, and left a lone word. */
START_TEST(a_flag_in_the_line_above_lands_after_any_rest_of_its_data)
{
	struct tnr_page_ops spy = *tnr_page;

	spy.merge = merge_before_flag;
	tnr_page = &spy;
	for (size_t word = _i; word < ARRAY_WORDS; word++)
		source[word * sizeof(uint64_t)] = 1;
	source[FLAG_AT] = 1;
	start_landing(false);
	tnr_landing_finish(&landing);
	ck_assert_mem_eq(target, source, SIZE);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("patch");

	tcase_add_test(tests, a_round_trip_carries_exactly_the_changes);
	tcase_add_test(tests, a_landing_ends_with_exactly_the_changes);
	tcase_add_test(tests, a_short_or_inconsistent_patch_is_refused);
	tcase_add_test(tests, edges_and_words_wait_for_the_end);
	tcase_add_test(tests, a_word_lands_after_data_that_lies_behind_it);
	tcase_add_test(tests, of_scattered_words_the_outer_ones_land_last);
	tcase_add_loop_test(
		tests,
		a_flag_in_the_line_above_lands_after_any_rest_of_its_data, 0,
		ARRAY_WORDS);
	return unit_run("patch", tests);
}
