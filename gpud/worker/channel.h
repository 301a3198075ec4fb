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

struct tnr_real_channel {
	const struct tnr_object *object;
	uint32_t submit_token;
	/* The last that came. While @waiting, it has yet to be rung. */
	struct tnr_wire_submit submit;
	bool waiting;
	/* struct tnr_wire_word, for the grids of all SUBMITs that are waiting. */
	struct tnr_buffer grid_ends;
	/* It may have commands left. @fence may tell, or have region 0. */
	bool busy;
	struct tnr_wire_word fence;
	/* It has launched a grid at some time. */
	bool launches;
	/* By us; by the application. */
	bool paused, disabled;
};

#define for_each_channel(channel, worker)                           \
	for (size_t i = 0;                                          \
	     i < (worker)->channels.all.count &&                    \
	     ((channel) = (worker)->channels.all.entries[i].value); \
	     i++)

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

/* channel.c: notes a SUBMIT, for tnr_channels_run(). Returns 0, or -EPROTO. */
int tnr_channels_submit(struct tnr_worker *worker, struct tnr_reader *frame);
/* Resumes them, and rings for what waits. */
void tnr_channels_run(struct tnr_worker *worker);
/* False only if no work can run before the next tnr_channels_run(). */
bool tnr_channels_are_running(struct tnr_worker *worker);
/* Whether commands may be left. Grids can run on without any. */
bool tnr_channels_are_busy(struct tnr_worker *worker);
bool tnr_channel_is_busy(struct tnr_worker *worker,
			 struct tnr_real_channel *channel);
struct tnr_real_channel *tnr_channel_find(struct tnr_worker *worker,
					  uint32_t client, uint32_t handle);
void tnr_channels_forget(struct tnr_channels *channels,
			 const struct tnr_object *object);

/* These two return the driver's status. */
uint32_t tnr_channel_control(struct tnr_worker *worker,
			     const struct tnr_object *object, uint32_t command,
			     void *params, uint32_t size);
uint32_t tnr_channel_ask_token(struct tnr_worker *worker,
			       const struct tnr_object *object,
			       uint32_t *token);
void tnr_channel_give_up(struct tnr_worker *worker, const char *what,
			 const struct tnr_object *channel, uint32_t status);

/* pause.c: stops all work. Returns whether any is unfinished. */
bool tnr_channels_pause(struct tnr_worker *worker);
void tnr_channels_resume(struct tnr_worker *worker);
/* For each ioctl: what the application disables itself must stay so. */
void tnr_channels_note_call(struct tnr_worker *worker,
			    const struct tnr_plan *plan);

#endif
