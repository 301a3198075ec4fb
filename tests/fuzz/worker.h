/* SPDX-License-Identifier: MIT */
/* The actions in a script for the worker. Jobs run in each STEP_WAIT. */
#ifndef FUZZ_WORKER_H
#define FUZZ_WORKER_H

#include "tests/fuzz/wire.h"

enum {
	STEP_GPU_STORE = STEP_WAIT + 1, /* mapping, offset, value */
	STEP_EVENT, /* file */
};

#endif
