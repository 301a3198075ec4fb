/* SPDX-License-Identifier: MIT */
/*
 * A read-back is two submits, closer together than one send takes. The second
 * arrives sooner if the first waits for it, and under TLS they then share a
 * record. So the session learns whether the application submits in pairs.
 */
#ifndef TNR_PAIRING_H
#define TNR_PAIRING_H

#include "lib/base/util.h"

/* How long the first submit of a pair may wait for the second. */
#define TNR_PAIRING_PATIENCE (4 * TNR_US)

/* Starts as zeros. */
struct tnr_pairing {
	/* How many batches had come from gpud by the last submit. */
	uint64_t batches;
	/* The last look found one submit, the first since a batch came. */
	bool leading;
	unsigned int trust;
};

/* Takes what each look has found. Returns whether to wait for a second submit. */
bool tnr_pairing_note(struct tnr_pairing *pairing, unsigned int submits,
		      uint64_t batches);

#endif
