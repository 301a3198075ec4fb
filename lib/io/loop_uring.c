// SPDX-License-Identifier: MIT
/*
 * The loop on io_uring. A spinning thread makes no system call here until the
 * kernel raises a flag in the ring, on kernels that have one (5.19).
 */
#include "lib/io/loop_backend.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_ENTRIES 64

/* An operation's user_data is its slot; this marks all other requests. */
#define NO_SLOT UINT32_MAX

/* liburing 2.1, which Ubuntu 22.04 has, knows none of these. */
#ifndef IORING_SETUP_COOP_TASKRUN
#define IORING_SETUP_COOP_TASKRUN 0
#define IORING_SETUP_TASKRUN_FLAG 0
#define io_uring_submit_and_wait_timeout(ring, cqe, count, limit, mask) \
	(io_uring_submit(ring),                                         \
	 io_uring_wait_cqes(ring, cqe, count, limit, mask))
#endif

static struct io_uring_sqe *next_sqe(struct io_uring *ring)
{
	struct io_uring_sqe *sqe;

	while (!(sqe = io_uring_get_sqe(ring)))
		io_uring_submit(ring);
	return sqe;
}

static void uring_start(struct tnr_loop *loop, struct tnr_op *op)
{
	struct io_uring_sqe *sqe = next_sqe(loop->state);

	if (op->kind == TNR_OP_POLL)
		io_uring_prep_poll_add(sqe, op->fd, op->events);
	else if (op->kind == TNR_OP_RECV)
		io_uring_prep_recv(sqe, op->fd, op->data, op->size, 0);
	else
		io_uring_prep_send(sqe, op->fd, op->data, op->size,
				   MSG_NOSIGNAL);
	if (op->kind == TNR_OP_SEND && op->size >= TNR_BULK_SIZE)
		sqe->flags |= IOSQE_ASYNC;
	sqe->user_data = op->slot;
}

static void uring_submit(struct tnr_loop *loop)
{
	if (io_uring_sq_ready(loop->state))
		io_uring_submit(loop->state);
}

static void uring_wait(struct tnr_loop *loop, uint64_t timeout)
{
	struct __kernel_timespec limit = { timeout / TNR_SECOND,
					   timeout % TNR_SECOND };
	struct io_uring *ring = loop->state;
	struct io_uring_cqe *cqe;

	if (timeout && !io_uring_cq_ready(ring))
		io_uring_submit_and_wait_timeout(
			ring, &cqe, 1, timeout == TNR_FOREVER ? NULL : &limit,
			NULL);
	else
		uring_submit(loop);

	/* Peeking enters the kernel if that has work to finish for us. */
	while (!io_uring_peek_cqe(ring, &cqe)) {
		if (cqe->user_data < NO_SLOT)
			tnr_loop_complete(loop, cqe->user_data, cqe->res);
		io_uring_cqe_seen(ring, cqe);
	}
}

static void uring_cancel(struct tnr_loop *loop, struct tnr_op *op)
{
	struct io_uring_sqe *sqe = next_sqe(loop->state);

	io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, sqe, -1, NULL, 0, 0);
	sqe->addr = op->slot;
	sqe->user_data = NO_SLOT;
	uring_submit(loop);
	while (!loop->slots[op->slot].complete)
		uring_wait(loop, TNR_FOREVER);
}

static void uring_destroy(struct tnr_loop *loop)
{
	io_uring_queue_exit(loop->state);
	free(loop->state);
}

static const struct tnr_loop_backend uring_backend = {
	.start = uring_start,
	.cancel = uring_cancel,
	.submit = uring_submit,
	.wait = uring_wait,
	.destroy = uring_destroy,
};

#define ALLOW(operation)                                                   \
	{                                                                  \
		.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = (operation) \
	}

/*
 * Seccomp does not see what a ring does, so an unrestricted one would let a
 * sandboxed process open files and sockets. liburing 2.3 does not export its
 * wrappers for these two calls.
 */
static int restrict_and_enable(const struct io_uring *ring)
{
	static const struct io_uring_restriction allowed[] = {
		ALLOW(IORING_OP_POLL_ADD),
		ALLOW(IORING_OP_RECV),
		ALLOW(IORING_OP_SEND),
		ALLOW(IORING_OP_ASYNC_CANCEL),
		ALLOW(IORING_OP_TIMEOUT),
		{ .opcode = IORING_RESTRICTION_SQE_FLAGS_ALLOWED,
		  .sqe_flags = IOSQE_ASYNC },
	};

	if (syscall(SYS_io_uring_register, ring->ring_fd,
		    IORING_REGISTER_RESTRICTIONS, allowed,
		    ARRAY_SIZE(allowed)) ||
	    syscall(SYS_io_uring_register, ring->ring_fd,
		    IORING_REGISTER_ENABLE_RINGS, NULL, 0))
		return -errno;
	return 0;
}

int tnr_loop_use_uring(struct tnr_loop *loop)
{
	struct io_uring *ring = tnr_zalloc(sizeof(*ring));
	int error;

	error = io_uring_queue_init(RING_ENTRIES, ring,
				    IORING_SETUP_R_DISABLED |
					    IORING_SETUP_COOP_TASKRUN |
					    IORING_SETUP_TASKRUN_FLAG);
	if (error == -EINVAL)
		error = io_uring_queue_init(RING_ENTRIES, ring,
					    IORING_SETUP_R_DISABLED);
	if (!error && (!(ring->features & IORING_FEAT_EXT_ARG) ||
		       restrict_and_enable(ring))) {
		io_uring_queue_exit(ring);
		error = -ENOSYS;
	}
	if (error) {
		free(ring);
		return error;
	}

	io_uring_ring_dontfork(ring);
	loop->backend = &uring_backend;
	loop->state = ring;
	return 0;
}
