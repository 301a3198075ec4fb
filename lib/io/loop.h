/* SPDX-License-Identifier: MIT */
/*
 * One thread's I/O: io_uring, or poll(2) where io_uring is forbidden.
 *
 * An operation completes once, by a call of its done() from tnr_loop_run().
 * done() may start or cancel any operation, its own included.
 */
#ifndef TNR_LOOP_H
#define TNR_LOOP_H

#include "lib/base/tuning.h"

#define TNR_FOREVER UINT64_MAX

struct tnr_loop;

enum tnr_op_kind {
	TNR_OP_POLL,
	TNR_OP_RECV,
	TNR_OP_SEND,
};

/* Zero it and set done() before its first use. The rest is the loop's. */
struct tnr_op {
	/* @result is poll's revents, a byte count, or a negative errno. */
	void (*done)(struct tnr_op *op, int result);
	bool pending;
	enum tnr_op_kind kind;
	int fd;
	short events;
	void *data;
	size_t size;
	uint32_t slot;
};

/* Never NULL. Only the creating thread may use the loop. */
struct tnr_loop *tnr_loop_create(void);
/* Polls may still be pending, but no transfer. */
void tnr_loop_destroy(struct tnr_loop *loop);

/* Logs one line if this process's loops will have to use poll(2). */
void tnr_loop_report_fallback(void);

void tnr_loop_poll(struct tnr_loop *loop, struct tnr_op *op, int fd,
		   short events);
void tnr_loop_recv(struct tnr_loop *loop, struct tnr_op *op, int fd, void *data,
		   size_t size);
void tnr_loop_send(struct tnr_loop *loop, struct tnr_op *op, int fd,
		   const void *data, size_t size);

/* Afterwards done() is not called, and @op and its data may be freed. */
void tnr_loop_cancel(struct tnr_loop *loop, struct tnr_op *op);

/* Ends @op now. If it has moved bytes, or failed, done() is called first. */
void tnr_loop_withdraw(struct tnr_loop *loop, struct tnr_op *op);

/* Calls done() if @op has completed, and no other done(). Does not wait. */
void tnr_loop_reap(struct tnr_loop *loop, struct tnr_op *op);

/* Hands the operations started so far to the kernel, and calls no done(). */
void tnr_loop_submit(struct tnr_loop *loop);

/*
 * Waits up to @timeout nanoseconds for a completion, then delivers all that
 * are ready. Returns how many.
 */
unsigned int tnr_loop_run(struct tnr_loop *loop, uint64_t timeout);

#endif
