/* SPDX-License-Identifier: MIT */
/*
 * The channels that a worker has rung: whether they are at work, and keeping
 * them off the GPU. Only the main thread uses this, and waits for the driver.
 */
#ifndef TNR_CHANNEL_H
#define TNR_CHANNEL_H

#include "gpud/worker/grid.h"
#include "lib/abi/object.h"
#include "uapi/tnr_wire.h"

struct tnr_worker;

/* Starts zeroed. */
struct tnr_channels {
	/* By their object. */
	struct tnr_map all;
	/* How many have a SUBMIT that is not rung, and how many are paused. */
	unsigned int waiting, paused;
	uint32_t submits;
	uint64_t rung_at;
	/* Since then. */
	unsigned int pauses;
	struct tnr_grids grids;
};

/* Notes a SUBMIT, for tnr_channels_run(). Returns 0, or -EPROTO. */
int tnr_channels_submit(struct tnr_worker *worker, struct tnr_reader *frame);
/* Resumes them, and rings for what waits. */
void tnr_channels_run(struct tnr_worker *worker);
/* False only if no work can run before the next tnr_channels_run(). */
bool tnr_channels_are_running(struct tnr_worker *worker);
/* Makes that false. Returns whether any work is unfinished. */
bool tnr_channels_pause(struct tnr_worker *worker);

/* For each ioctl: what the application disables itself must stay so. */
void tnr_channels_note_call(struct tnr_worker *worker,
			    const struct tnr_plan *plan);
void tnr_channels_forget(struct tnr_channels *channels,
			 const struct tnr_object *object);

#endif
