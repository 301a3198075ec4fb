// SPDX-License-Identifier: MIT
#include "lib/base/log.h"
#include "lib/io/loop_backend.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

struct tnr_loop *tnr_loop_create(void)
{
	struct tnr_loop *loop = tnr_zalloc(sizeof(*loop));

	if (tnr_loop_use_uring(loop))
		tnr_loop_use_poll(loop);
	return loop;
}

void tnr_loop_destroy(struct tnr_loop *loop)
{
	loop->backend->destroy(loop);
	free(loop->slots);
	free(loop);
}

void tnr_loop_report_fallback(void)
{
	struct tnr_loop probe = { 0 };
	int error = tnr_loop_use_uring(&probe);

	if (error)
		tnr_log("io_uring is not available (%s); using poll instead",
			strerror(-error));
	else
		probe.backend->destroy(&probe);
}

static void start(struct tnr_loop *loop, struct tnr_op *op,
		  enum tnr_op_kind kind, int fd)
{
	uint32_t slot = 0;

	assert(!op->pending);
	while (slot < loop->slot_count && loop->slots[slot].op)
		slot++;
	if (slot == loop->slot_count)
		loop->slots = tnr_realloc(
			loop->slots, ++loop->slot_count * sizeof(*loop->slots));
	loop->slots[slot] = (struct tnr_loop_slot){ .op = op };

	op->pending = true;
	op->kind = kind;
	op->fd = fd;
	op->slot = slot;
	loop->backend->start(loop, op);
}

void tnr_loop_poll(struct tnr_loop *loop, struct tnr_op *op, int fd,
		   short events)
{
	op->events = events;
	start(loop, op, TNR_OP_POLL, fd);
}

void tnr_loop_recv(struct tnr_loop *loop, struct tnr_op *op, int fd, void *data,
		   size_t size)
{
	op->data = data;
	op->size = size;
	start(loop, op, TNR_OP_RECV, fd);
}

void tnr_loop_send(struct tnr_loop *loop, struct tnr_op *op, int fd,
		   const void *data, size_t size)
{
	op->data = (void *)data;
	op->size = size;
	start(loop, op, TNR_OP_SEND, fd);
}

void tnr_loop_complete(struct tnr_loop *loop, uint32_t slot, int result)
{
	loop->slots[slot].complete = true;
	loop->slots[slot].result = result;
	loop->completed++;
}

static void free_slot(struct tnr_loop *loop, struct tnr_op *op)
{
	loop->completed -= loop->slots[op->slot].complete;
	loop->slots[op->slot] = (struct tnr_loop_slot){ 0 };
	op->pending = false;
}

void tnr_loop_cancel(struct tnr_loop *loop, struct tnr_op *op)
{
	if (!op->pending)
		return;
	if (!loop->slots[op->slot].complete)
		loop->backend->cancel(loop, op);
	free_slot(loop, op);
}

void tnr_loop_submit(struct tnr_loop *loop)
{
	loop->backend->submit(loop);
}

static bool deliver(struct tnr_loop *loop, uint32_t index)
{
	struct tnr_loop_slot slot = loop->slots[index];

	if (slot.complete) {
		free_slot(loop, slot.op);
		slot.op->done(slot.op, slot.result);
	}
	return slot.complete;
}

void tnr_loop_reap(struct tnr_loop *loop, struct tnr_op *op)
{
	if (!op->pending)
		return;
	if (!loop->slots[op->slot].complete)
		loop->backend->wait(loop, 0);
	deliver(loop, op->slot);
}

void tnr_loop_withdraw(struct tnr_loop *loop, struct tnr_op *op)
{
	const struct tnr_loop_slot *slot;

	if (!op->pending)
		return;
	slot = &loop->slots[op->slot];
	if (!slot->complete)
		loop->backend->cancel(loop, op);
	if (slot->complete && slot->result != -ECANCELED)
		deliver(loop, op->slot);
	else
		free_slot(loop, op);
}

unsigned int tnr_loop_run(struct tnr_loop *loop, uint64_t timeout)
{
	unsigned int delivered = 0;

	loop->backend->wait(loop, loop->completed ? 0 : timeout);

	for (uint32_t i = 0; loop->completed && i < loop->slot_count; i++)
		delivered += deliver(loop, i);
	return delivered;
}
