// SPDX-License-Identifier: MIT
/*
 * Opens and ioctls. Only the calling thread can reach its memory and its
 * descriptors, and the session may not wait for it; so a call advances one
 * caller op at a time until all that the plan names is at hand. Then it is sent.
 */
#include "forwarder/core/call.h"
#include "forwarder/core/ahead.h"
#include "forwarder/core/rm/parts.h"
#include "lib/abi/nvidia.h"
#include "lib/abi/cost.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define RETRY_PERIOD (500 * TNR_MS)

struct tnr_calls {
	struct tnr_connection *connection;
	struct tnr_files *files;
	struct tnr_rm *rm;
	struct tnr_regions *regions;
	const struct tnr_wire_welcome *welcome;
	/* By tag. */
	struct tnr_map pending;
	struct tnr_ahead *ahead;
	struct tnr_inventory inventory;
};

enum awaited {
	AWAIT_CALLER_OP,
	AWAIT_OPEN,
	AWAIT_BORROW,
	AWAIT_IOCTL,
	/* For the answer to a guess that has met it. */
	AWAIT_ANSWER,
	/* For the memory that it registers; for what it has unregistered. */
	AWAIT_UPLOAD,
	AWAIT_RETURN,
	/* For the time to send it again. */
	AWAIT_RETRY,
};

struct named_fd {
	uint8_t *place;
	uint32_t fd, file;
};

struct pending {
	struct tnr_calls *calls;
	struct tnr_call *call;
	uint32_t tag;
	uint64_t started;
	enum awaited awaited;
	/* The file that is being opened or borrowed, and its id on the wire. */
	struct tnr_file_name opening;
	uint32_t opening_id;

	struct tnr_exchange exchange;
	struct tnr_claim claim;
	/* By the tables. It is sent all the same, for gpud to answer and log. */
	bool refused;
	bool is_registered;
	struct tnr_parts parts;
	/* Pieces that are read; and of the last, the next field to look at. */
	unsigned int loaded;
	const struct tnr_field *field;
	/* From the application alone, so that gpud cannot steer a write. */
	uint64_t addresses[TNR_MAX_PIECES];
	struct named_fd fds[2 * TNR_MAX_FIELDS];
	unsigned int fd_count;
	/* From the answer on: a bit for each piece that it has changed. */
	unsigned int changed;
	int result;
	/* For an allocation that must not fail: its frame, and when it last has. */
	struct tnr_buffer frame;
	uint64_t failed_at;
};

static struct pending *new_pending(struct tnr_calls *calls,
				   struct tnr_call *call)
{
	struct pending *pending = tnr_zalloc(sizeof(*pending));

	pending->calls = calls;
	pending->call = call;
	pending->tag = tnr_new_id(calls->connection);
	call->owner = pending;
	tnr_map_put(&calls->pending, pending->tag, pending);
	calls->connection->active = true;
	tnr_regions_end_grace(calls->regions);
	pending->started = calls->connection->now = tnr_now();
	return pending;
}

static void finish(struct pending *pending, int result,
		   const struct tnr_write *writes, unsigned int count)
{
	struct tnr_calls *calls = pending->calls;

	tnr_map_remove(&calls->pending, pending->tag);
	calls->connection->port->ops->finish(
		calls->connection->port, pending->call, result, writes, count);
	tnr_rm_end(&pending->exchange);
	tnr_plan_free(&pending->exchange.plan);
	tnr_ahead_end(calls->ahead, &pending->claim);
	tnr_buffer_free(&pending->frame);
	tnr_buffer_free(&pending->parts.read);
	free(pending);
}

/* Fails the call as the driver would, without sending it. */
static void finish_with_status(struct pending *pending, uint32_t status)
{
	struct tnr_plan *plan = &pending->exchange.plan;
	struct tnr_write write = { pending->addresses[0] + plan->status_at,
				   &status, sizeof(status) };

	if (plan->status_at == TNR_NO_STATUS)
		finish(pending, -EINVAL, NULL, 0);
	else
		finish(pending, 0, &write, 1);
}

static void send_open(struct pending *pending, const struct tnr_file_name *name,
		      enum awaited awaited)
{
	struct tnr_calls *calls = pending->calls;
	struct tnr_wire_open open = { .tag = pending->tag,
				      .file = tnr_new_id(calls->connection),
				      .node = name->node };

	if (awaited == AWAIT_BORROW)
		memcpy(&open.ticket, &name->ticket, sizeof(open.ticket));
	pending->opening = *name;
	pending->opening_id = open.file;
	pending->awaited = awaited;
	calls->connection->stats.calls++;
	tnr_link_send(&calls->connection->link,
		      awaited == AWAIT_BORROW ? TNR_FRAME_BORROW :
						TNR_FRAME_OPEN,
		      &open, sizeof(open));
}

/* The file's id on the wire; or 0, with the call waiting to borrow it. */
static uint32_t reach_file(struct pending *pending,
			   const struct tnr_file_name *name)
{
	uint32_t id = tnr_files_find(pending->calls->files, name->id);

	if (!id)
		send_open(pending, name, AWAIT_BORROW);
	return id;
}

static void send_caller_op(struct pending *pending,
			   struct tnr_caller_op caller_op)
{
	struct tnr_port *port = pending->calls->connection->port;

	pending->awaited = AWAIT_CALLER_OP;
	pending->call->caller_op = caller_op;
	port->ops->caller_op(port, pending->call);
}

static void piece_loaded(struct pending *pending)
{
	struct tnr_plan *plan = &pending->exchange.plan;
	unsigned int index = pending->loaded++;

	pending->field = plan->pieces[index].fields;
	if (index == 1)
		tnr_parts_narrow(&pending->parts, plan);
	if (tnr_plan_expand(plan, index))
		pending->refused = true;
}

/* Returns false if the call must wait for a caller op. */
static bool load_piece(struct pending *pending)
{
	const struct tnr_plan *plan = &pending->exchange.plan;
	const struct tnr_piece *piece = &plan->pieces[pending->loaded];
	uint64_t address = pending->call->argument;

	if (pending->loaded)
		address = tnr_get64(plan->pieces[piece->parent].data,
				    piece->pointer_at);
	pending->addresses[pending->loaded] = address;

	if (!piece->size) {
		piece_loaded(pending);
		return true;
	}
	send_caller_op(pending,
		       (struct tnr_caller_op){ .kind = TNR_CALLER_OP_READ,
					       .address = address,
					       .size = piece->size,
					       .data = piece->data });
	return false;
}

/* Returns false if the call must wait, to learn what a descriptor is. */
static bool name_fds(struct pending *pending)
{
	const struct tnr_plan *plan = &pending->exchange.plan;

	while (pending->field && pending->field->kind != TNR_FIELD_END) {
		const struct tnr_field *field = pending->field++;
		struct named_fd *named = &pending->fds[pending->fd_count];

		if (field->kind != TNR_FIELD_FD)
			continue;
		pending->fd_count++;
		named->place =
			plan->pieces[pending->loaded - 1].data + field->at;
		named->fd = tnr_get32(named->place, 0);
		if ((int32_t)named->fd < 0)
			continue;
		send_caller_op(pending, (struct tnr_caller_op){
						.kind = TNR_CALLER_OP_NAME_FD,
						.fd = (int)named->fd });
		return false;
	}
	return true;
}

static void keep_frame(struct pending *pending)
{
	const struct tnr_link *link = &pending->calls->connection->link;
	const struct tnr_cost cost = tnr_plan_cost(&pending->exchange.plan);

	if (!tnr_cost_is_zero(&cost) &&
	    !tnr_plan_has_fallback(&pending->exchange.plan))
		tnr_buffer_put(&pending->frame,
			       link->out.data + link->frame_start,
			       link->out.size - link->frame_start);
}

/* Puts files' ids in place of the descriptors, or those back. */
static void show_files(struct pending *pending, bool ids)
{
	for (const struct named_fd *named = pending->fds;
	     named < pending->fds + pending->fd_count; named++)
		tnr_put32(named->place, 0, ids ? named->file : named->fd);
}

static void send_ioctl(struct pending *pending)
{
	struct tnr_calls *calls = pending->calls;

	show_files(pending, true);
	tnr_ahead_send(calls->ahead, &pending->claim, &pending->exchange,
		       pending->loaded,
		       calls->pending.count == 1 &&
			       !calls->connection->restoring);
	show_files(pending, false);
	if (calls->connection->restoring && !pending->refused)
		keep_frame(pending);
	pending->awaited = AWAIT_IOCTL;
	calls->connection->stats.calls++;
}

static void register_memory(struct pending *pending,
			    const struct nv_rm_alloc_memory *alloc)
{
	struct tnr_caller_op caller_op = {
		.kind = TNR_CALLER_OP_REGISTRATION,
		.address = alloc->memory,
		.size = (alloc->limit / TNR_PAGE_SIZE + 1) * TNR_PAGE_SIZE,
		.registration.read_only = alloc->flags &
					  NV_ALLOC_MEMORY_READ_ONLY,
		.registration.shareable = TNR_HINT_IPC_EVENT_FILE,
	};

	pending->is_registered = true;
	if (caller_op.address % TNR_PAGE_SIZE)
		finish_with_status(pending, NV_ERR_NOT_SUPPORTED);
	else if (caller_op.address + caller_op.size <= caller_op.address)
		finish_with_status(pending, NV_ERR_INVALID_ADDRESS);
	else
		send_caller_op(pending, caller_op);
}

static void trace(const struct pending *pending, int result)
{
	const struct tnr_plan *plan = &pending->exchange.plan;
	struct tnr_port *port = pending->calls->connection->port;
	bool wanted = port->ops->tracing && port->ops->tracing(port);
	char name[160], line[256];

	if (!wanted && !tnr_log_verbose)
		return;
	tnr_plan_describe(plan, name, sizeof(name));
	snprintf(line, sizeof(line), "%s = %d, status %#x, %llu us", name,
		 result, tnr_plan_status(plan),
		 (tnr_now() - pending->started) / TNR_US);
	if (wanted)
		port->ops->trace(port, line);
	else
		tnr_log("%s", line);
}

static void deliver(struct pending *pending)
{
	const struct tnr_plan *plan = &pending->exchange.plan;
	struct tnr_write writes[TNR_MAX_PIECES + 1];
	unsigned int count = 0;

	trace(pending, pending->result);
	for (unsigned int i = 0; i < pending->loaded; i++)
		if (pending->changed >> i & 1)
			writes[count++] =
				(struct tnr_write){ pending->addresses[i],
						    plan->pieces[i].data,
						    plan->pieces[i].size };
	count += tnr_parts_result(&pending->parts, &writes[count]);
	finish(pending, pending->result, writes, count);
}

/* Ends an ioctl whose plan holds the answer, in the pieces that @changed names. */
static void conclude(struct pending *pending, int result, unsigned int changed)
{
	struct tnr_plan *plan = &pending->exchange.plan;
	uint32_t status = tnr_plan_status(plan);

	if (!pending->refused)
		tnr_rm_after(pending->calls->rm, &pending->exchange,
			     !result && !status);
	if (!pending->refused && !result && !status) {
		tnr_inventory_note(&pending->calls->inventory,
				   pending->calls->rm, plan);
		tnr_ahead_note_success(pending->calls->ahead, &pending->claim,
				       &pending->exchange);
	}
	pending->changed = changed | (status != tnr_plan_status(plan));
	pending->result = result;
	if (tnr_rm_is_moving(&pending->exchange))
		pending->awaited = AWAIT_RETURN;
	else
		deliver(pending);
}

static void take_answer(struct pending *pending)
{
	unsigned int changed = 0;

	if (tnr_ahead_apply(pending->calls->ahead, &pending->claim,
			    &pending->exchange.plan, &changed))
		conclude(pending, 0, changed);
	else
		send_ioctl(pending);
}

static void start_ioctl(struct pending *pending)
{
	struct tnr_calls *calls = pending->calls;
	bool claimed;

	/* The driver may read any shared memory, or wait for queued work. */
	tnr_regions_send(calls->regions);
	show_files(pending, true);
	claimed = !pending->refused &&
		  tnr_ahead_claim(calls->ahead, &pending->claim,
				  &pending->exchange, pending->call->file.node);
	show_files(pending, false);
	if (!claimed)
		send_ioctl(pending);
	else if (pending->claim.answered)
		take_answer(pending);
	else
		pending->awaited = AWAIT_ANSWER;
}

static void advance(struct pending *pending)
{
	struct tnr_exchange *exchange = &pending->exchange;
	struct tnr_plan *plan = &exchange->plan;
	const struct nv_rm_alloc_memory *alloc;
	uint32_t status = NV_OK;

	exchange->wire.file = reach_file(pending, &pending->call->file);
	if (!exchange->wire.file)
		return;

	for (;;) {
		if (!name_fds(pending))
			return;
		if (pending->refused || pending->loaded == plan->count)
			break;
		if (!load_piece(pending))
			return;
	}

	alloc = tnr_plan_registers(plan);
	if (alloc && !pending->is_registered) {
		register_memory(pending, alloc);
		return;
	}
	if (!pending->refused)
		status = tnr_rm_before(pending->calls->rm, exchange);
	if (status)
		finish_with_status(pending, status);
	else
		start_ioctl(pending);
}

static void finish_open(struct pending *pending, uint32_t id)
{
	struct tnr_calls *calls = pending->calls;
	struct tnr_file_name *name = &pending->call->file;
	struct tnr_wire_ticket ticket = { .file = tnr_files_add(calls->files,
								name, id) };

	memcpy(ticket.cookie, calls->welcome->cookie, sizeof(ticket.cookie));
	memcpy(&name->ticket, &ticket, sizeof(ticket));
	tnr_files_preopen(calls->files, name->node);
	finish(pending, 0, NULL, 0);
}

void tnr_calls_open(struct tnr_calls *calls, struct tnr_call *call)
{
	struct pending *pending = new_pending(calls, call);
	uint32_t preopened =
		tnr_files_take_preopened(calls->files, call->file.node);

	if (preopened)
		finish_open(pending, preopened);
	else
		send_open(pending, &call->file, AWAIT_OPEN);
}

void tnr_calls_ioctl(struct tnr_calls *calls, struct tnr_call *call)
{
	struct pending *pending = new_pending(calls, call);
	struct tnr_plan *plan = &pending->exchange.plan;

	pending->exchange.wire.tag = pending->tag;
	pending->exchange.wire.request = call->request;
	pending->exchange.thread = call->thread;
	pending->addresses[0] = call->argument;
	pending->refused = tnr_plan_start(plan, calls->connection->abi,
					  call->file.node, call->request);
	if (!pending->refused && call->head &&
	    call->head_size >= plan->pieces[0].size) {
		memcpy(plan->pieces[0].data, call->head, plan->pieces[0].size);
		piece_loaded(pending);
	}
	advance(pending);
}

static void fd_named(struct pending *pending, int error)
{
	const struct tnr_file_name *name = &pending->call->caller_op.file;
	struct named_fd *named = &pending->fds[pending->fd_count - 1];

	/* The driver gets no file for what is not ours, and decides itself. */
	if (!error) {
		pending->exchange.mapping_file = *name;
		named->file = reach_file(pending, name);
		if (!named->file)
			return;
	}
	advance(pending);
}

static void memory_registered(struct pending *pending, int error)
{
	const struct tnr_caller_op *caller_op = &pending->call->caller_op;
	uint32_t status = NV_ERR_NO_MEMORY;

	if (error == -EBUSY) {
		tnr_log("cannot register %lu bytes at %#lx: that memory is shared with the GPU already, and cannot be twice; for NCCL, set NCCL_CUMEM_HOST_ENABLE=1 or NCCL_SHM_DISABLE=1",
			caller_op->size, caller_op->address);
		status = NV_ERR_NOT_SUPPORTED;
	} else if (error == -EFAULT) {
		status = NV_ERR_INVALID_ADDRESS;
	} else if (!error) {
		status = tnr_rm_register(pending->calls->rm, &pending->exchange,
					 &caller_op->registration);
	}

	if (status)
		finish_with_status(pending, status);
	else if (tnr_rm_is_moving(&pending->exchange))
		pending->awaited = AWAIT_UPLOAD;
	else
		advance(pending);
}

void tnr_calls_resume(struct tnr_calls *calls, struct tnr_call *call, int error)
{
	struct pending *pending = call->owner;

	calls->connection->active = true;
	if (error == -EINTR) {
		finish(pending, error, NULL, 0);
	} else if (call->caller_op.kind == TNR_CALLER_OP_NAME_FD) {
		fd_named(pending, error);
	} else if (call->caller_op.kind == TNR_CALLER_OP_REGISTRATION) {
		memory_registered(pending, error);
	} else if (!error) {
		piece_loaded(pending);
		advance(pending);
	} else if (pending->loaded) {
		finish_with_status(pending, NV_ERR_INVALID_ADDRESS);
	} else {
		finish(pending, -EFAULT, NULL, 0);
	}
}

static void borrowed(struct pending *pending)
{
	uint32_t id = tnr_files_add(pending->calls->files, &pending->opening,
				    pending->opening_id);

	if (pending->fd_count &&
	    pending->exchange.mapping_file.id == pending->opening.id)
		pending->fds[pending->fd_count - 1].file = id;
	advance(pending);
}

/* Takes the reply's pieces into the plan. Sets a bit for each that changed. */
static int read_pieces(struct pending *pending, struct tnr_reader *frame,
		       unsigned int *changed)
{
	if (!tnr_plan_get(frame, &pending->exchange.plan, pending->loaded,
			  changed))
		return -EPROTO;
	show_files(pending, false);
	return 0;
}

static int ioctl_done(struct pending *pending, int result,
		      struct tnr_reader *frame)
{
	unsigned int changed = 0;

	if (read_pieces(pending, frame, &changed))
		return -EPROTO;
	if (pending->frame.size && pending->calls->connection->restoring &&
	    tnr_plan_status(&pending->exchange.plan) == NV_ERR_NO_MEMORY) {
		pending->changed |= changed;
		pending->awaited = AWAIT_RETRY;
		pending->failed_at = tnr_now();
		return 0;
	}
	changed |= pending->changed;
	if (tnr_parts_advance(&pending->parts, &pending->exchange.plan, result,
			      &changed)) {
		tnr_ahead_end(pending->calls->ahead, &pending->claim);
		pending->claim = (struct tnr_claim){};
		pending->changed = changed;
		pending->loaded = 1;
		piece_loaded(pending);
		advance(pending);
		return 0;
	}
	conclude(pending, result, changed);
	return 0;
}

int tnr_calls_reply(struct tnr_calls *calls, struct tnr_reader *frame)
{
	const struct tnr_wire_reply *reply =
		tnr_reader_get(frame, struct tnr_wire_reply);
	struct pending *pending;

	/* The numbers above it would make the kernel restart the call. */
	if (!reply || reply->error > EHWPOISON)
		return -EPROTO;
	pending = tnr_map_get(&calls->pending, reply->tag);
	if (!pending)
		return tnr_files_preopened(calls->files, reply);
	if (pending->awaited == AWAIT_CALLER_OP ||
	    pending->awaited >= AWAIT_ANSWER)
		return -EPROTO;

	calls->connection->active = true;
	calls->connection->round_trip =
		tnr_min(calls->connection->round_trip ?: TNR_FOREVER,
			tnr_now() - pending->started);
	if (pending->awaited == AWAIT_IOCTL)
		return ioctl_done(pending, -(int)reply->error, frame);
	if (reply->error)
		finish(pending, -(int)reply->error, NULL, 0);
	else if (pending->awaited == AWAIT_OPEN)
		finish_open(pending, pending->opening_id);
	else
		borrowed(pending);
	return 0;
}

static void retry(struct pending *pending)
{
	struct tnr_connection *connection = pending->calls->connection;

	if (connection->now < pending->failed_at + RETRY_PERIOD)
		return;
	tnr_buffer_put(&connection->link.out, pending->frame.data,
		       pending->frame.size);
	pending->awaited = AWAIT_IOCTL;
}

bool tnr_calls_lack_memory(const struct tnr_calls *calls)
{
	for (size_t i = 0; i < calls->pending.count; i++)
		if (((struct pending *)calls->pending.entries[i].value)
			    ->failed_at)
			return true;
	return false;
}

void tnr_calls_poll(struct tnr_calls *calls)
{
	for (size_t i = calls->pending.count; i--;) {
		struct pending *pending = calls->pending.entries[i].value;

		if (pending->awaited == AWAIT_RETRY) {
			retry(pending);
			continue;
		}
		if (pending->awaited == AWAIT_ANSWER &&
		    pending->claim.answered) {
			take_answer(pending);
			continue;
		}
		if (pending->awaited < AWAIT_UPLOAD ||
		    tnr_rm_is_moving(&pending->exchange))
			continue;
		if (pending->awaited == AWAIT_UPLOAD)
			advance(pending);
		else
			deliver(pending);
	}
	if (!calls->pending.count)
		tnr_ahead_poll(calls->ahead);
}

struct tnr_ahead *tnr_calls_ahead(struct tnr_calls *calls)
{
	return calls->ahead;
}

void tnr_calls_release(struct tnr_calls *calls, uint64_t file)
{
	uint32_t id = tnr_files_find(calls->files, file);

	if (!id)
		return;
	tnr_ahead_release(calls->ahead, id);
	tnr_rm_forget_file(calls->rm, id);
	tnr_files_close(calls->files, file);
	calls->connection->active = true;
}

bool tnr_calls_are_pending(const struct tnr_calls *calls)
{
	return calls->pending.count;
}

struct tnr_inventory *tnr_calls_inventory(struct tnr_calls *calls)
{
	return &calls->inventory;
}

struct tnr_calls *tnr_calls_create(struct tnr_connection *connection,
				   struct tnr_files *files, struct tnr_rm *rm,
				   struct tnr_regions *regions,
				   const struct tnr_wire_welcome *welcome)
{
	struct tnr_calls *calls = tnr_zalloc(sizeof(*calls));

	*calls = (struct tnr_calls){ connection, files, rm, regions,
				     .welcome = welcome };
	calls->ahead = tnr_ahead_create(connection, rm, regions);
	return calls;
}

void tnr_calls_destroy(struct tnr_calls *calls)
{
	for (size_t i = calls->pending.count; i--;)
		finish(calls->pending.entries[i].value, -EIO, NULL, 0);
	tnr_map_free(&calls->pending);
	tnr_ahead_destroy(calls->ahead);
	tnr_inventory_clear(&calls->inventory);
	free(calls);
}
