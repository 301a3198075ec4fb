// SPDX-License-Identifier: MIT
#include "forwarder/core/memory/pairing.h"

/* It takes so many pairs to make up for one submit that came alone. */
#define PENALTY 8U
#define ENOUGH_TRUST PENALTY
/* So that a few late submits do not end the waiting. */
#define MOST_TRUST (4 * PENALTY)

bool tnr_pairing_note(struct tnr_pairing *pairing, unsigned int submits,
		      uint64_t batches)
{
	if (pairing->leading && submits)
		pairing->trust = tnr_min(pairing->trust + 1, MOST_TRUST);
	else if (pairing->leading)
		pairing->trust -= tnr_min(pairing->trust, PENALTY);

	pairing->leading = submits == 1 && batches != pairing->batches;
	if (submits)
		pairing->batches = batches;
	return pairing->leading && pairing->trust >= ENOUGH_TRUST;
}
