/* SPDX-License-Identifier: MIT */
/*
 * Threads that take over a link's socket and cipher while bulk data flows. The
 * loop's thread is then busy with pages for long stretches, in which the socket
 * would stand still. io_uring's own threads are no cure: they sleep between
 * requests, and often wake on the very CPU that they should relieve.
 */
#ifndef TNR_PUMP_H
#define TNR_PUMP_H

#include "lib/io/loop.h"

#define TNR_PUMP_STAGES 2

struct tnr_pump;

struct tnr_pump_ops {
	/*
	 * Each has a thread, which calls it again and again; the last may be
	 * NULL. They never wait, and return the bytes that they have moved.
	 */
	size_t (*stages[TNR_PUMP_STAGES])(void *context);
	/* From the loop, once no bulk data has moved for a moment. */
	void (*stopped)(void *context);
};

/* Returns NULL if it cannot have its threads. */
struct tnr_pump *tnr_pump_create(struct tnr_loop *loop,
				 const struct tnr_pump_ops *ops, void *context);
void tnr_pump_destroy(struct tnr_pump *pump);

/* Until it has stopped, a stage that moves anything wakes the loop. */
void tnr_pump_start(struct tnr_pump *pump);

#endif
