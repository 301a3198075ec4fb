/* SPDX-License-Identifier: MIT */
/*
 * The basic litmus test. One side stamps some data and then a flag, round after
 * round, and never waits for the other. The other reads the flag and then the
 * data, which must be whole and no older than the flag.
 */
#ifndef RACE_H
#define RACE_H

#include "tests/client/client.h"

/*
 * An implementation scans and applies in some order, and is right by luck if
 * that suits the test. So each place has its opposite.
 */
enum flag_place {
	FLAG_BEFORE, /* in the data's first page */
	FLAG_AFTER, /* in its last page */
	FLAG_LINE_AFTER, /* in a cache line of its own there */
	FLAG_AMID, /* in the gap after its tenth element */
	FLAG_PAGE_BEFORE,
	FLAG_PAGE_AFTER,
	FLAG_OLDER_BUFFER,
	FLAG_NEWER_BUFFER,
};

#define RACE_CHANGES port_rounds(100)

struct race_layout {
	enum buffer_kind data_kind;
	unsigned int count, width, stride;
	enum flag_place place;
	/* If it has a buffer of its own. */
	enum buffer_kind flag_kind;
};

struct race {
	struct channel *channel;
	unsigned int count, width, stride;
	uint8_t *data, *flag;
	/* For struct sim_launch. */
	uint8_t *signal;
	struct sim_findings *findings;
};

struct race race_prepare(const struct race_layout *layout);
/* Starts SIM_KERNEL_PUBLISH, with pauses of up to @pause nanoseconds. */
void race_start_gpu_writer(const struct race *race, uint64_t pause);
void race_stop_gpu_writer(const struct race *race);
/* Watches until the flag has changed so many times. */
void race_read(const struct race *race, unsigned int changes);
/* The same, by the GPU. And one round of writing by the CPU. */
void race_observe(const struct race *race, unsigned int changes);
void race_write(const struct race *race, uint64_t round);

void race_gpu_to_cpu(struct race race, unsigned int changes);
void race_cpu_to_gpu(struct race race, unsigned int changes);
/* As the last, but the CPU waits for the GPU's echo after each round. */
void race_in_lockstep(struct race race, unsigned int rounds);

#endif
