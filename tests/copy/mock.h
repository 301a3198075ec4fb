/* SPDX-License-Identifier: MIT */
/* A stand-in for libcuda's copies and registering, on the simulator. It has one stream. */
#ifndef COPY_MOCK_H
#define COPY_MOCK_H

#include "tests/client/client.h"

#define MOCK_INVALID_VALUE 1
#define MOCK_LOST 719
/* From this version on, its cuMemcpyHtoD is another function. */
#define MOCK_FUTURE_VERSION 99000

struct mock {
	struct channel *channel;
	struct buffer device, pinned, registered;
	bool capturing, lacks_pinned_memory;
	/* Copies of ordinary memory that it was left to make; and its rings. */
	unsigned int own_copies, allocations;
	uint64_t context_id;
	/* Called before each event is recorded. */
	void (*recording)(void);
};

#endif
