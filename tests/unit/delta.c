// SPDX-License-Identifier: MIT
#include "lib/pages/delta.h"
#include "tests/unit/unit.h"

static struct tnr_delta sender, receiver, commands;
static struct tnr_buffer wire;

static struct tnr_reader encode(size_t count)
{
	wire.size = 0;
	tnr_delta_encode(&sender, &wire, commands.words, count);
	return (struct tnr_reader){ wire.data, wire.size };
}

START_TEST(any_commands_arrive_whatever_came_before)
{
	for (int round = 0; round < 2000; round++) {
		size_t count = random64() % (ARRAY_SIZE(commands.words) + 1);
		struct tnr_reader frame;

		random_scribble((uint8_t *)&commands, sizeof(commands));
		frame = encode(count);
		ASSERT(tnr_delta_decode(&receiver, &frame, count));
		ASSERT(!frame.left);
		ASSERT(!memcmp(&receiver, &commands, 4 * count));
	}
}
END_TEST

START_TEST(only_the_masks_and_the_new_words_travel)
{
	random_fill(&commands, sizeof(commands));
	encode(400);
	commands.words[3]++;
	commands.words[399]++;
	ck_assert_uint_eq(encode(400).left, 4 * (DIV_ROUND_UP(400, 32) + 2));
}
END_TEST

START_TEST(a_short_frame_or_a_word_beyond_the_end_is_refused)
{
	struct tnr_reader whole, frame;

	random_fill(&commands, sizeof(commands));
	whole = encode(40);
	for (size_t size = 0; size < whole.left; size++) {
		frame = (struct tnr_reader){ whole.next, size };
		ASSERT(!tnr_delta_decode(&receiver, &frame, 40));
	}
	ck_assert(!tnr_delta_decode(&receiver, &whole, 39));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("delta");

	tcase_add_test(tests, any_commands_arrive_whatever_came_before);
	tcase_add_test(tests, only_the_masks_and_the_new_words_travel);
	tcase_add_test(tests,
		       a_short_frame_or_a_word_beyond_the_end_is_refused);
	return unit_run("delta", tests);
}
