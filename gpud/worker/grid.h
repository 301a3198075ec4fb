/* SPDX-License-Identifier: MIT */
/*
 * A grid runs on after its channel has finished with the launch. The client names
 * a word that shows each grid's end, where it can.
 */
#ifndef TNR_GRID_H
#define TNR_GRID_H

#include "lib/base/util.h"
#include "uapi/tnr_wire.h"

struct tnr_worker;

/* Grids that may be running. Starts zeroed. */
struct tnr_grids {
	/* There may be some besides @ends, so that only the driver can tell. */
	bool untracked;
	unsigned int count;
	struct tnr_wire_word ends[TNR_MAX_GRID_ENDS];
};

/* Before the doorbell that launches it. */
void tnr_grids_add(struct tnr_worker *worker, const struct tnr_wire_word *end);
bool tnr_grids_may_run(struct tnr_worker *worker);

static inline void tnr_grids_clear(struct tnr_grids *grids)
{
	grids->untracked = false;
	grids->count = 0;
}

#endif
