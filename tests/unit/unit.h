/* SPDX-License-Identifier: MIT */
/* What the unit tests share. Each test is a process, so each has the same seed. */
#ifndef UNIT_H
#define UNIT_H

#include <check.h>
#include <stdlib.h>

#include "lib/base/util.h"

/* Check's own assertions make a system call each, which a long loop feels. */
#define ASSERT(condition)                                       \
	do {                                                    \
		if (!(condition))                               \
			ck_abort_msg("untrue: %s", #condition); \
	} while (0)

static inline uint64_t random64(void)
{
	static uint64_t state = 1;
	uint64_t value = state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline void random_fill(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = random64();
}

/* Changes a few runs of bytes, of any length and at any place. */
static inline void random_scribble(uint8_t *bytes, size_t size)
{
	for (int runs = random64() % 6; runs; runs--) {
		size_t at = random64() % size;
		size_t length = 1 + random64() % (1 << random64() % 14);

		for (; length-- && at < size; at++)
			bytes[at] ^= 1 + random64() % 255;
	}
}

/* Returns main()'s status. */
static inline int unit_run(const char *name, TCase *tests)
{
	Suite *suite = suite_create(name);
	SRunner *runner;
	int failed;

	suite_add_tcase(suite, tests);
	runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

#endif
