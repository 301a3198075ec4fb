/* SPDX-License-Identifier: MIT */
/* The client's CPU writes shared memory in turns, for which the GPU stands still. */
#ifndef TNR_WORKER_TURN_H
#define TNR_WORKER_TURN_H

#include <stdbool.h>
#include <stdint.h>

struct tnr_worker;

struct tnr_cpu_turn {
	bool asked, held;
	/* Running work is not paused before then. */
	uint64_t due;
	/* Since when work has waited for it, or 0. */
	uint64_t paused_at;
};

/* For a TURN and a TURN_END. They return 0, or -EPROTO. */
int tnr_cpu_turn_ask(struct tnr_worker *worker);
int tnr_cpu_turn_end(struct tnr_worker *worker);
/* Between two batches: grants the turn, if that is due. Returns whether it has. */
bool tnr_cpu_turn_grant(struct tnr_worker *worker);

#endif
