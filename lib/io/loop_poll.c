// SPDX-License-Identifier: MIT
/* The loop on poll(2), for containers and kernels that forbid io_uring. */
#include "lib/io/loop_backend.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

static void try_transfer(struct tnr_loop *loop, struct tnr_op *op)
{
	ssize_t size;

	if (op->kind == TNR_OP_RECV)
		size = recv(op->fd, op->data, op->size, MSG_DONTWAIT);
	else
		size = send(op->fd, op->data, op->size,
			    MSG_DONTWAIT | MSG_NOSIGNAL);

	if (size >= 0)
		tnr_loop_complete(loop, op->slot, (int)size);
	else if (errno != EAGAIN && errno != EINTR)
		tnr_loop_complete(loop, op->slot, -errno);
}

static void poll_start(struct tnr_loop *loop, struct tnr_op *op)
{
	if (op->kind == TNR_OP_RECV)
		op->events = POLLIN;
	if (op->kind == TNR_OP_SEND) {
		op->events = POLLOUT;
		try_transfer(loop, op);
	}
}

/* Between waits the kernel holds nothing of ours. */
static void poll_cancel(struct tnr_loop *loop tnr_unused,
			struct tnr_op *op tnr_unused)
{
}

static void poll_submit(struct tnr_loop *loop tnr_unused)
{
}

static void poll_wait(struct tnr_loop *loop, uint64_t timeout)
{
	struct timespec limit = { timeout / TNR_SECOND, timeout % TNR_SECOND };
	struct pollfd *fds;

	fds = tnr_realloc(loop->state, loop->slot_count * sizeof(*fds));
	loop->state = fds;
	for (uint32_t i = 0; i < loop->slot_count; i++) {
		struct tnr_op *op = loop->slots[i].op;

		if (op && !loop->slots[i].complete)
			fds[i] = (struct pollfd){ op->fd, op->events, 0 };
		else
			fds[i] = (struct pollfd){ -1, 0, 0 };
	}

	if (ppoll(fds, loop->slot_count, timeout == TNR_FOREVER ? NULL : &limit,
		  NULL) <= 0)
		return;

	for (uint32_t i = 0; i < loop->slot_count; i++) {
		struct tnr_op *op = loop->slots[i].op;

		if (!op || !fds[i].revents)
			continue;
		if (op->kind == TNR_OP_POLL)
			tnr_loop_complete(loop, i, fds[i].revents);
		else
			try_transfer(loop, op);
	}
}

static void poll_destroy(struct tnr_loop *loop)
{
	free(loop->state);
}

static const struct tnr_loop_backend poll_backend = {
	.start = poll_start,
	.cancel = poll_cancel,
	.submit = poll_submit,
	.wait = poll_wait,
	.destroy = poll_destroy,
};

void tnr_loop_use_poll(struct tnr_loop *loop)
{
	loop->backend = &poll_backend;
}
