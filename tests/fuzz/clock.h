/* SPDX-License-Identifier: MIT */
/* The time that the code under test sees: a microsecond more at each look. */
#ifndef FUZZ_CLOCK_H
#define FUZZ_CLOCK_H

#include "lib/base/util.h"

void clock_reset(void);
void clock_advance(uint32_t microseconds);

#endif
