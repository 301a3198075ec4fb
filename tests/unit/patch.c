// SPDX-License-Identifier: MIT
/* Patches on the wire. */
#include "lib/pages/patch.h"
#include "tests/unit/unit.h"
#include "uapi/tnr_wire.h"

#define PAGES 3
#define SIZE (PAGES * TNR_PAGE_SIZE)
#define ROUNDS 300

/* One host changes @source, which was as @twin, and the other has @target. */
static _Alignas(TNR_PAGE_SIZE) uint8_t source[SIZE], twin[SIZE], target[SIZE];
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
		tnr_patches_apply(&helpers, patches, PAGES, round % 2);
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

START_TEST(only_what_lands_at_once_is_one_store)
{
	static const struct {
		size_t at, size;
		bool one;
	} changes[] = { { 8, 8, true },
			{ 16, 16, true },
			{ 8, 16, false },
			{ 60, 8, false } };
	struct {
		struct tnr_wire_pages run;
		_Alignas(8) uint8_t patch[TNR_PAGE_SIZE];
	} frame = { .run.count = 1 };
	struct tnr_reader patch;

	memset(source + changes[_i].at, 1, changes[_i].size);
	patch = encode(0);
	memcpy(frame.patch, patch.next, patch.left);
	ck_assert(tnr_patch_is_one_store((struct tnr_reader){
			  (void *)&frame, sizeof(frame.run) + patch.left }) ==
		  changes[_i].one);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("patch");

	tcase_add_test(tests, a_round_trip_carries_exactly_the_changes);
	tcase_add_test(tests, a_short_or_inconsistent_patch_is_refused);
	tcase_add_loop_test(tests, only_what_lands_at_once_is_one_store, 0, 4);
	return unit_run("patch", tests);
}
