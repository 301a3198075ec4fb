// SPDX-License-Identifier: MIT
/* Which endings of a segment prove that a channel has carried out its commands. */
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
	ENDING(5, REPORT(5, 0), HEADER(1, 1, 0x1b0c, 1), 3),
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

START_TEST(a_fence_is_found_only_after_the_last_command)
{
	struct tnr_fence_finder finder = { 0 };
	struct tnr_launches launches;

	tnr_fence_follow(&finder, endings[_i].words, endings[_i].count,
			 &launches);
	ck_assert(finder.is_last == (endings[_i].value != 0));
	if (!finder.is_last)
		return;
	ck_assert_uint_eq(finder.fence.address, ADDRESS);
	ck_assert_uint_eq(finder.fence.value, endings[_i].value);

	tnr_fence_follow(&finder, NULL, 0, &launches);
	ck_assert(!finder.is_last);
	ck_assert(launches.certain && !launches.store_count);
}
END_TEST

#define STORE(...) \
	HEADER(1, 1, 0x188, 2), 2, 0x4637ab4, INLINE_DATA(__VA_ARGS__)
#define MACRO HEADER(1, 1, 0x3800, 2), 0x400, 0
#define OTHER_ENGINE HEADER(1, 0, 0x200, 1), 0

enum {
	POSSIBLE = 0x100,
	CERTAIN = 0x300
};

/* The value is one of those, plus the number of stores. */
static const __typeof__(endings[0]) beginnings[] = {
	ENDING(0, STORE(5), REPORT(5, 0)),
	ENDING(0, COPY(0x182), COPY_SEMAPHORE(5), COPY(0x14)),
	ENDING(0, STORE(5), LAUNCH, HOST(5, 0x100001)),
	ENDING(POSSIBLE, MACRO, REPORT(5, 0)),
	ENDING(CERTAIN, LAUNCH, STORE(5), REPORT(5, 4)),
	ENDING(CERTAIN, STORE(5, 6), LAUNCH),
	ENDING(CERTAIN, STORE(5), OTHER_ENGINE, LAUNCH),
	ENDING(CERTAIN + 1, LAUNCH, STORE(5), LAUNCH, REPORT(5, 4)),
	ENDING(CERTAIN + 2, STORE(5), STORE(5), LAUNCH),
};

START_TEST(a_grid_outlasts_the_fence)
{
	struct tnr_fence_finder finder = { 0 };
	struct tnr_launches found;

	tnr_fence_follow(&finder, beginnings[_i].words, beginnings[_i].count,
			 &found);
	ck_assert_uint_eq(found.certain << 9 | found.possible << 8 |
				  found.store_count,
			  beginnings[_i].value);
	for (unsigned int i = 0; i < found.store_count; i++) {
		ck_assert_uint_eq(found.stores[i].address, 0x204637ab4);
		ck_assert_uint_eq(found.stores[i].value, 5);
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("fence");

	tcase_add_loop_test(tests, a_fence_is_found_only_after_the_last_command,
			    0, ARRAY_SIZE(endings));
	tcase_add_loop_test(tests, a_grid_outlasts_the_fence, 0,
			    ARRAY_SIZE(beginnings));
	return unit_run("fence", tests);
}
