/* SPDX-License-Identifier: MIT */
/*
 * Calls that are made before the application makes them, to spare it round trips.
 *
 * Hints guess what will follow a call, and gpud runs those guesses right after it.
 * Each answer is the driver's own, and serves only the very same call, in its
 * turn. Any other call has gpud undo the rest first. So a wrong guess costs a
 * little time, and changes no result.
 */
#ifndef TNR_CORE_AHEAD_H
#define TNR_CORE_AHEAD_H

#include "forwarder/core/rm/rm.h"
#include "forwarder/libcuda/hints.h"

struct tnr_ahead;

/* What one of the application's ioctls has to do with this. Starts zeroed. */
struct tnr_claim {
	/* As it is sent. Empty where there are no hints. */
	struct tnr_guess call;
	/* The tag of the guess that has met it, or 0. */
	uint32_t tag;
	/* From that one's answer on: its errno, and its pieces. */
	bool answered;
	uint32_t error;
	struct tnr_buffer answer;
};

struct tnr_ahead *tnr_ahead_create(struct tnr_connection *connection,
				   const struct tnr_rm *rm,
				   struct tnr_regions *regions);
void tnr_ahead_destroy(struct tnr_ahead *ahead);

/*
 * The next two need files' ids in place of descriptors. The first fills @claim,
 * and returns whether that is, or will be, answered. Otherwise the second sends
 * the first @count pieces, and if the call is @alone, guesses with them.
 */
bool tnr_ahead_claim(struct tnr_ahead *ahead, struct tnr_claim *claim,
		     const struct tnr_exchange *exchange, uint32_t node);
void tnr_ahead_send(struct tnr_ahead *ahead, const struct tnr_claim *claim,
		    const struct tnr_exchange *exchange, unsigned int count,
		    bool alone);
/*
 * Puts the answer into @plan, and sets a bit in @changed for each piece that it
 * alters. Returns false if the call must be sent after all.
 */
bool tnr_ahead_apply(struct tnr_ahead *ahead, const struct tnr_claim *claim,
		     struct tnr_plan *plan, unsigned int *changed);
void tnr_ahead_note_success(struct tnr_ahead *ahead,
			    const struct tnr_claim *claim,
			    const struct tnr_exchange *exchange);
/* For every claim. */
void tnr_ahead_end(struct tnr_ahead *ahead, struct tnr_claim *claim);

/* Takes an OUTCOME or NOTES. Returns 0, or -EPROTO. */
int tnr_ahead_receive(struct tnr_ahead *ahead, uint32_t type,
		      struct tnr_reader *frame);
/* Before UVM maps memory, which a guess could be in the way of. */
void tnr_ahead_retract(struct tnr_ahead *ahead);
/* Before a file is closed. */
void tnr_ahead_release(struct tnr_ahead *ahead, uint32_t file);
/* For each turn in which no call is under way. */
void tnr_ahead_poll(struct tnr_ahead *ahead);
/* Leaves gpud what this process has taught, if that is anything. */
void tnr_ahead_save(struct tnr_ahead *ahead);

#endif
