/* SPDX-License-Identifier: MIT */
/*
 * A libcuda for the simulator, with only what "tnr-vgpu move" calls. Its checkpoint
 * calls go to a thread of tests/move/job.c, which does as the real one's does.
 */
#ifndef MOVE_MOCK_H
#define MOVE_MOCK_H

#include <stdint.h>

#define MOCK_NAME "tnr-test-job/%d"

#define MOCK_INVALID_VALUE 1
#define MOCK_OUT_OF_MEMORY 2
#define MOCK_ILLEGAL_STATE 401

struct mock_message {
	/* An enum tnr_agent_verb. */
	uint32_t verb;
	/* For a restore: 0, or the first pair. */
	uint32_t pair_count;
	uint8_t old[16], new[16];

	int result, thread;
	uint32_t state;
};

#endif
