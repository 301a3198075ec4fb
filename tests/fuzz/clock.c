// SPDX-License-Identifier: MIT
#include "tests/fuzz/clock.h"

static _Atomic uint64_t now;

void clock_reset(void)
{
	now = TNR_SECOND;
}

void clock_advance(uint32_t microseconds)
{
	now += microseconds * TNR_US;
}

/* The build puts this in place of the C library's. */
int fuzz_clock_gettime(clockid_t clock tnr_unused, struct timespec *time)
{
	clock_advance(1);
	*time = (struct timespec){ now / TNR_SECOND, now % TNR_SECOND };
	return 0;
}
