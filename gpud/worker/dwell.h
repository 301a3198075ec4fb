/* SPDX-License-Identifier: MIT */
/*
 * Short work ends in several writes, of which the client waits for the last. To
 * send the first takes longer than the work does, and holds up the last. So the
 * worker learns for how long after a doorbell it is better not to look.
 */
#ifndef TNR_DWELL_H
#define TNR_DWELL_H

#include "lib/base/util.h"

/* Starts as zeros. */
struct tnr_dwell {
	/* After the first doorbell since a change was found, and after others. */
	uint64_t times[2];
	unsigned int rings;
	uint64_t rung_at, looked_at;
	/* The first turn after a change was found and sent; until then 0. */
	uint64_t sent_at;
	/* The time that was in force when the last change was found. */
	unsigned int on_trial;
	bool unjudged;
};

/* Only the second doorbell after a change may have to wait, and not for long. */
bool tnr_dwell_may_ring(const struct tnr_dwell *dwell, uint64_t now);
void tnr_dwell_rung(struct tnr_dwell *dwell, uint64_t now);
/* Returns false if it is time to look, which is never put off for long. */
bool tnr_dwell_holds(struct tnr_dwell *dwell, uint64_t now);
void tnr_dwell_found(struct tnr_dwell *dwell, uint64_t now);

#endif
