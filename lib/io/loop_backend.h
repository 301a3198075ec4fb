/* SPDX-License-Identifier: MIT */
/* Between loop.c and the two ways in which it reaches the kernel. */
#ifndef TNR_LOOP_BACKEND_H
#define TNR_LOOP_BACKEND_H

#include "lib/io/loop.h"

struct tnr_loop_slot {
	/* NULL while the slot is free. */
	struct tnr_op *op;
	/* The kernel is done with it, and done() has yet to hear @result. */
	bool complete;
	int result;
};

struct tnr_loop_backend {
	void (*start)(struct tnr_loop *loop, struct tnr_op *op);
	/* Returns once the kernel no longer uses @op, which is incomplete. */
	void (*cancel)(struct tnr_loop *loop, struct tnr_op *op);
	void (*submit)(struct tnr_loop *loop);
	/* Calls tnr_loop_complete() for what is, or becomes, ready. */
	void (*wait)(struct tnr_loop *loop, uint64_t timeout);
	void (*destroy)(struct tnr_loop *loop);
};

struct tnr_loop {
	const struct tnr_loop_backend *backend;
	void *state;
	struct tnr_loop_slot *slots;
	uint32_t slot_count;
	unsigned int completed;
};

void tnr_loop_complete(struct tnr_loop *loop, uint32_t slot, int result);

/* These set @backend and @state. */
int tnr_loop_use_uring(struct tnr_loop *loop);
void tnr_loop_use_poll(struct tnr_loop *loop);

#endif
