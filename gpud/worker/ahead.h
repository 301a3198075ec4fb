/* SPDX-License-Identifier: MIT */
/*
 * Calls that the client expects its application to make. They run one after the
 * other, with every check of any other call, and are undone if it was mistaken.
 */
#ifndef TNR_WORKER_AHEAD_H
#define TNR_WORKER_AHEAD_H

#include "lib/base/buffer.h"
#include "uapi/tnr_wire.h"

struct tnr_request;
struct tnr_worker;

/* Starts zeroed. The buffers hold frames' payloads, without padding. */
struct tnr_ahead {
	/* The LEAD, or the AHEAD, for which the next must wait. */
	struct tnr_request *running;
	/* Those from @started up to @count have yet to run. */
	struct tnr_buffer calls[TNR_MAX_AHEAD];
	unsigned int started, count;
	/* For each that has run: the call that undoes it, or nothing. */
	struct tnr_buffer undos[TNR_MAX_AHEAD];
	/* The UVM range that the last call has created, or zeros. */
	uint64_t fresh_base, fresh_length;
};

static inline bool tnr_ahead_is_busy(const struct tnr_ahead *ahead)
{
	return ahead->running || ahead->started < ahead->count;
}

/* Whether no frame may be taken, since a call that was retracted still runs. */
static inline bool tnr_ahead_is_retracting(const struct tnr_ahead *ahead)
{
	return ahead->started > ahead->count;
}

/* Takes a LEAD, an AHEAD or a RETRACT. */
int tnr_ahead_receive(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame);
/* For each request that has ended, and then, between two batches. */
void tnr_ahead_note_end(struct tnr_ahead *ahead,
			const struct tnr_request *request);
void tnr_ahead_go_on(struct tnr_worker *worker);

#endif
