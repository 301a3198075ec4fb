// SPDX-License-Identifier: MIT
/* Which endings of a segment prove that a channel's work is done. */
#include "lib/abi/fence.h"
#include "tests/unit/unit.h"

#define HEADER(opcode, subchannel, method, count)                        \
	((uint32_t)(opcode) << 29 | (count) << 16 | (subchannel) << 13 | \
	 (method) / 4)
#define ADDRESS 0x20460fff0

/* As libcuda 580 writes them. */
#define LAUNCH HEADER(1, 1, 0x2b4, 1), 0x204e100, HEADER(1, 1, 0x2c0, 1), 0xa
#define INLINE_DATA(...)                                              \
	HEADER(3, 1, 0x1b4, sizeof((uint32_t[]){ __VA_ARGS__ }) / 4), \
		__VA_ARGS__
#define REPORT(value, flags) HEADER(1, 1, 0x1b00, 4), 2, 0x460fff0, value, flags
#define COPY(launch) HEADER(1, 4, 0x300, 1), launch
#define COPY_SEMAPHORE(value) HEADER(1, 4, 0x240, 3), 2, 0x460fff0, value
#define HOST(value, flags) HEADER(1, 0, 0x5c, 5), 0x460fff0, 2, value, 0, flags
#define INTERRUPT HEADER(4, 0, 0x20, 0)

#define ENDING(value, ...)                                      \
	{                                                       \
		value, (const uint32_t[]){ __VA_ARGS__ },       \
			sizeof((uint32_t[]){ __VA_ARGS__ }) / 4 \
	}

static const struct {
	/* 0 for no fence. */
	uint32_t value;
	const uint32_t *words;
	size_t count;
} endings[] = {
	ENDING(5, LAUNCH, REPORT(5, 4)),
	ENDING(5, INLINE_DATA(1, 2), REPORT(5, 0), INTERRUPT, 0),
	ENDING(5, COPY(0x182), COPY_SEMAPHORE(5), COPY(0x14)),
	ENDING(5, LAUNCH, HOST(5, 0x100001)),
	ENDING(5, LAUNCH, REPORT(4, 4), HOST(4, 3), HOST(5, 0x2000001)),
	/* Work follows, or waits. */
	ENDING(0, REPORT(5, 4), LAUNCH),
	ENDING(0, REPORT(5, 4), HOST(9, 3)),
	ENDING(0, COPY_SEMAPHORE(5), COPY(0x14), COPY(0x182)),
	/* The host's release may pass the engine's work. */
	ENDING(0, LAUNCH, HOST(5, 1)),
	ENDING(0, LAUNCH, REPORT(4, 4), HOST(3, 3), HOST(5, 1)),
	ENDING(0, REPORT(4, 4), LAUNCH, HOST(4, 3), HOST(5, 1)),
	/* A reduction; a trap; an address from an earlier segment. */
	ENDING(0, REPORT(5, 8)),
	ENDING(0, REPORT(5, 3)),
	ENDING(0, COPY(0x14)),
	/* Data that looks like a release; a header that wants more than there is. */
	ENDING(0, INLINE_DATA(REPORT(5, 4))),
	ENDING(0, REPORT(5, 4), HEADER(1, 0, 0x20, 2), 0),
};

START_TEST(a_fence_is_found_only_where_it_ends_all_work)
{
	struct tnr_fence_finder finder = { 0 };

	tnr_fence_follow(&finder, endings[_i].words, endings[_i].count);
	ck_assert(finder.is_last == (endings[_i].value != 0));
	if (!finder.is_last)
		return;
	ck_assert_uint_eq(finder.fence.address, ADDRESS);
	ck_assert_uint_eq(finder.fence.value, endings[_i].value);

	tnr_fence_follow(&finder, NULL, 0);
	ck_assert(!finder.is_last);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("fence");

	tcase_add_loop_test(tests, a_fence_is_found_only_where_it_ends_all_work,
			    0, ARRAY_SIZE(endings));
	return unit_run("fence", tests);
}
