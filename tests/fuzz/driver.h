/* SPDX-License-Identifier: MIT */
/* A stand-in for NVIDIA's driver that checks all that the real one would use. */
#ifndef FUZZ_DRIVER_H
#define FUZZ_DRIVER_H

#include "lib/abi/abi.h"

/* The root clients that it makes count up from this one. */
#define DRIVER_FIRST_CLIENT 0xc1d00001

void driver_reset(const struct tnr_abi *abi);

#endif
