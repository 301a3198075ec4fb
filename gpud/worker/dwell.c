// SPDX-License-Identifier: MIT
#include "gpud/worker/dwell.h"

/* What comes so soon after a send was on its way before, and has waited. */
#define AFTERMATH (4 * TNR_US)
#define LONGEST_DWELL (10 * TNR_US)
/* If a second doorbell rings sooner, the GPU takes twice as long over both. */
#define RING_SPACING (2 * TNR_US)
#define STEP (TNR_US / 2)
/* The times settle where one look in this many comes too early. */
#define TOLERANCE 16

/* The first doorbell or change after a send shows whether that was too early. */
static void judge(struct tnr_dwell *dwell, uint64_t now)
{
	uint64_t *time = &dwell->times[dwell->on_trial];

	if (!dwell->unjudged)
		return;
	if (!dwell->sent_at || now < dwell->sent_at + AFTERMATH)
		*time = tnr_min(*time + STEP, LONGEST_DWELL);
	else
		*time -= tnr_min(*time, STEP / TOLERANCE);
	dwell->unjudged = false;
}

bool tnr_dwell_may_ring(const struct tnr_dwell *dwell, uint64_t now)
{
	return dwell->rings != 1 || now >= dwell->rung_at + RING_SPACING;
}

void tnr_dwell_rung(struct tnr_dwell *dwell, uint64_t now)
{
	judge(dwell, now);
	dwell->rings = tnr_min(dwell->rings + 1, ARRAY_SIZE(dwell->times));
	dwell->rung_at = now;
}

bool tnr_dwell_holds(struct tnr_dwell *dwell, uint64_t now)
{
	if (!dwell->sent_at)
		dwell->sent_at = now;
	if (dwell->rings &&
	    now < dwell->rung_at + dwell->times[dwell->rings - 1] &&
	    now < dwell->looked_at + 2 * LONGEST_DWELL)
		return true;
	dwell->looked_at = now;
	return false;
}

void tnr_dwell_found(struct tnr_dwell *dwell, uint64_t now)
{
	judge(dwell, now);
	if (dwell->rings)
		dwell->on_trial = dwell->rings - 1;
	dwell->rings = 0;
	dwell->sent_at = 0;
	dwell->unjudged = true;
}
