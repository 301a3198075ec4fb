/* SPDX-License-Identifier: MIT */
/*
 * What a worker counts for the metrics, in memory that it shares with the
 * listener. A worker could write anything there, so it holds only numbers.
 */
#ifndef TNR_COUNTERS_H
#define TNR_COUNTERS_H

#include "lib/abi/cost.h"

#include <stdatomic.h>

#define TNR_MAX_REFUSALS 64

enum tnr_command_kind {
	/* Stands for all commands that found no room in a table. */
	TNR_COMMAND_OTHER,
	TNR_COMMAND_ESCAPE,
	TNR_COMMAND_CLASS,
	TNR_COMMAND_CONTROL,
	TNR_COMMAND_UVM,
	TNR_COMMAND_KINDS,
};

struct tnr_refusal {
	/* The kind in the upper half, and the command's number in the lower. */
	_Atomic uint64_t command;
	_Atomic uint64_t count;
};

/* Starts zeroed. */
struct tnr_counters {
	_Atomic uint64_t calls;
	/* What it has now. */
	_Atomic uint64_t gpu_bytes, pinned_bytes;
	/* The bytes of its flows, whose sockets the listener does not keep. */
	_Atomic uint64_t flows_sent, flows_received;
	/* The first is for TNR_COMMAND_OTHER. */
	struct tnr_refusal refusals[TNR_MAX_REFUSALS];
};

/* In a worker, from any thread. They make no system call. */
void tnr_count_call(void);
/* @sign is 1 for memory that it gets, and -1 for memory that it frees. */
void tnr_count_memory(const struct tnr_cost *cost, int sign);
void tnr_count_flows(uint64_t sent, uint64_t received);
void tnr_count_refusal(const struct tnr_plan *plan);

/* In the listener. The first returns a descriptor or -1, and the second may fail. */
int tnr_counters_create(void);
struct tnr_counters *tnr_counters_view(int fd);
void tnr_counters_destroy(struct tnr_counters *counters);
/* In the worker. */
void tnr_counters_attach(int fd);

void tnr_counters_add(struct tnr_counters *sum,
		      const struct tnr_counters *counters);

#endif
