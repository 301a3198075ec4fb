/* SPDX-License-Identifier: MIT */
/*
 * An input is a script: a list of steps, each a frame from the peer or an
 * action of the target's other neighbours. Time passes only when a step says so,
 * and there is one thread, so that an input always does the same.
 */
#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H

#include "lib/base/buffer.h"
#include "tests/fuzz/require.h"

/* The types below this are those of the wire. */
#define STEP_FIRST_ACTION 0x400

/* Lets @arguments[0] microseconds pass. A target's own actions follow. */
#define STEP_WAIT STEP_FIRST_ACTION

struct step {
	uint16_t type, size;
	const uint8_t *bytes;
};

/* The first step is the GPU host's machine. Returns false if that is bad. */
struct tnr_machine;
bool script_start(const uint8_t *data, size_t size,
		  struct tnr_machine *machine);
bool script_peek(struct step *step);
void script_skip(void);

/* The step's 32-bit word at @index, or 0 if it is shorter. */
uint32_t step_argument(const struct step *step, unsigned int index);

/* Each target defines this, and makes the calls below. */
void fuzz_write_seeds(void);

void seed_begin(const char *driver_version);
void seed_step(uint16_t type, const void *bytes, size_t size);
/* Makes the last step longer. */
void seed_append(const void *bytes, size_t size);
void seed_end(void);

#define SEED(type, ...)                              \
	seed_step(type, (uint32_t[]){ __VA_ARGS__ }, \
		  sizeof((uint32_t[]){ __VA_ARGS__ }))

/* Appends a patch that changes the bytes in @mask of each line in @lines. */
void seed_patch(uint64_t lines, uint64_t mask);

#endif
