// SPDX-License-Identifier: MIT
/*
 * Only the calling thread touches the application's buffers, since they may lie
 * in our memory and wait for the session thread. It never touches the core's,
 * which a failure may free under it. Both copy through the dialogue's own.
 */
#include "forwarder/preload/call.h"
#include "forwarder/preload/memory/registration.h"
#include "forwarder/preload/file.h"
#include "forwarder/preload/service.h"
#include "forwarder/preload/user.h"
#include "lib/base/limit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define SMALL_SIZE 2048
/* Enough for most requests whose number does not state their size. */
#define GUESSED_HEAD_SIZE 256

/* What the session thread answers. Any negative errno ends the call too. */
enum {
	TURN_FINISHED,
	TURN_CALLER_OP
};

/* Bytes that fit here need no allocation. */
struct scratch {
	uint8_t *data;
	size_t size;
	uint8_t small[SMALL_SIZE];
};

/* Each is followed by its bytes. */
struct write_header {
	uint64_t address;
	uint64_t size;
};

struct dialogue {
	struct tnr_request request;
	struct tnr_identity identity;

	/* The session thread's. */
	struct tnr_call call;
	struct tnr_file *opening;
	bool in_caller_op;
	bool finished;

	/* The calling thread's from TURN_CALLER_OP until its next request. */
	struct tnr_caller_op caller_op;
	struct scratch read;
	struct tnr_identity named;
	struct tnr_registrant registrant;
	int caller_op_error;

	/* The calling thread's from TURN_FINISHED. */
	struct scratch writes;
	int result;
};

#define dialogue_of(pointer, member) \
	container_of(pointer, struct dialogue, member)

static void scratch_free(struct scratch *scratch)
{
	if (scratch->data != scratch->small)
		free(scratch->data);
	scratch->data = NULL;
	scratch->size = 0;
}

static void scratch_resize(struct scratch *scratch, size_t size)
{
	scratch_free(scratch);
	scratch->data = size <= SMALL_SIZE ? scratch->small :
					     tnr_realloc(NULL, size);
	scratch->size = size;
}

/* ---- On the session thread ---- */

void tnr_call_caller_op(struct tnr_port *port tnr_unused, struct tnr_call *call)
{
	struct dialogue *dialogue = dialogue_of(call, call);

	dialogue->caller_op = call->caller_op;
	if (call->caller_op.kind == TNR_CALLER_OP_READ)
		scratch_resize(&dialogue->read, call->caller_op.size);
	dialogue->in_caller_op = true;
	tnr_request_complete(&dialogue->request, TURN_CALLER_OP);
}

static void pack_writes(struct scratch *scratch, const struct tnr_write *writes,
			unsigned int count)
{
	size_t size = 0;
	uint8_t *at;

	for (unsigned int i = 0; i < count; i++)
		size += sizeof(struct write_header) + writes[i].size;
	scratch_resize(scratch, size);

	at = scratch->data;
	for (unsigned int i = 0; i < count; i++) {
		struct write_header header = { writes[i].address,
					       writes[i].size };

		at = mempcpy(at, &header, sizeof(header));
		if (header.size)
			at = mempcpy(at, writes[i].data, header.size);
	}
}

void tnr_call_finish(struct tnr_port *port tnr_unused, struct tnr_call *call,
		     int result, const struct tnr_write *writes,
		     unsigned int count)
{
	struct dialogue *dialogue = dialogue_of(call, call);
	struct tnr_file *file = dialogue->opening;

	if (file && result) {
		tnr_file_discard(file);
	} else if (file) {
		tnr_file_opened(file, &call->file.ticket);
		dialogue->identity = file->identity;
	}

	pack_writes(&dialogue->writes, writes, count);
	dialogue->result = result;
	dialogue->finished = true;
	if (!dialogue->in_caller_op)
		tnr_request_complete(&dialogue->request, TURN_FINISHED);
}

static int conclude_caller_op(struct dialogue *dialogue)
{
	struct tnr_caller_op *op = &dialogue->call.caller_op;
	struct tnr_file *file;

	switch (op->kind) {
	case TNR_CALLER_OP_READ:
		if (op->size)
			memcpy(op->data, dialogue->read.data, op->size);
		return 0;
	case TNR_CALLER_OP_NAME_FD:
		file = tnr_file_find(&dialogue->named);
		if (!file)
			return -EBADF;
		op->file = tnr_file_name(file);
		return 0;
	case TNR_CALLER_OP_REGISTRATION:
		return tnr_register_range(op->address, op->size,
					  &dialogue->registrant,
					  &op->registration);
	}
	return -EINVAL;
}

static void serve_resume(struct tnr_request *request)
{
	struct dialogue *dialogue = dialogue_of(request, request);
	int error;

	dialogue->in_caller_op = false;
	if (dialogue->finished) {
		tnr_request_complete(request, TURN_FINISHED);
		return;
	}
	/* A session that is ending finishes the call by itself. */
	if (!tnr_service_session)
		return;

	error = dialogue->caller_op_error ?: conclude_caller_op(dialogue);
	if (error == -EAGAIN &&
	    dialogue->caller_op.kind == TNR_CALLER_OP_REGISTRATION)
		tnr_call_caller_op(NULL, &dialogue->call);
	else
		tnr_session_resume(tnr_service_session, &dialogue->call, error);
}

static void serve_ioctl(struct tnr_request *request)
{
	struct dialogue *dialogue = dialogue_of(request, request);
	struct tnr_file *file;

	tnr_file_collect_closed();
	file = tnr_file_find(&dialogue->identity);
	if (!file) {
		tnr_request_complete(request, -EIO);
		return;
	}
	dialogue->call.file = tnr_file_name(file);
	tnr_session_ioctl(tnr_service_session, &dialogue->call);
}

static void serve_open(struct tnr_request *request)
{
	struct dialogue *dialogue = dialogue_of(request, request);

	tnr_file_collect_closed();
	if (request->fd < 0) {
		tnr_request_complete(request, -tnr_limit_explain(EMFILE));
		return;
	}
	if (!tnr_service_session) {
		close(request->fd);
		tnr_request_complete(request, -EIO);
		return;
	}

	dialogue->opening =
		tnr_file_create(request->fd, dialogue->identity.node);
	if (!dialogue->opening) {
		tnr_request_complete(request, -errno);
		return;
	}
	dialogue->call.file = tnr_file_name(dialogue->opening);
	tnr_session_open(tnr_service_session, &dialogue->call);
}

/* ---- On the calling thread ---- */

static uint32_t thread_id(void)
{
	return tnr_syscall(SYS_gettid);
}

static int run_caller_op(struct dialogue *dialogue)
{
	const struct tnr_caller_op *op = &dialogue->caller_op;

	switch (op->kind) {
	case TNR_CALLER_OP_READ:
		return tnr_user_read(dialogue->read.data, op->address,
				     op->size);
	case TNR_CALLER_OP_NAME_FD:
		if (!tnr_descriptor_identify(op->fd, &dialogue->named))
			return -EBADF;
		return tnr_file_introduce(op->fd, &dialogue->named);
	default:
		/* The rest takes the mappings, which are the session thread's. */
		tnr_registration_begin(op->address, op->size,
				       &dialogue->registrant);
		return 0;
	}
}

static int make_writes(const struct scratch *writes)
{
	struct write_header header;
	int error = 0;

	for (size_t at = 0; at < writes->size; at += header.size) {
		memcpy(&header, writes->data + at, sizeof(header));
		at += sizeof(header);
		if (tnr_user_write(header.address, writes->data + at,
				   header.size))
			error = -EFAULT;
	}
	return error;
}

static int converse(struct dialogue *dialogue, long turn)
{
	while (turn == TURN_CALLER_OP) {
		dialogue->caller_op_error = run_caller_op(dialogue);
		dialogue->request.serve = serve_resume;
		turn = tnr_request_run(&dialogue->request);
	}
	if (turn == TURN_FINISHED)
		turn = make_writes(&dialogue->writes) ?: dialogue->result;

	scratch_free(&dialogue->read);
	scratch_free(&dialogue->writes);
	return turn == -ESHUTDOWN ? -EIO : turn;
}

/* Saves the core a READ. A guess stays in the page, so it faults no more. */
static void read_head(struct dialogue *dialogue, uint8_t *head)
{
	struct tnr_call *call = &dialogue->call;
	size_t size = _IOC_SIZE(call->request);

	if (!size || _IOC_DIR(call->request) == _IOC_NONE)
		size = tnr_min(GUESSED_HEAD_SIZE,
			       TNR_PAGE_SIZE - call->argument % TNR_PAGE_SIZE);
	if (size > SMALL_SIZE || tnr_user_read(head, call->argument, size))
		return;
	call->head = head;
	call->head_size = size;
}

int tnr_call_ioctl(int fd, const struct tnr_identity *identity,
		   uint32_t request, uint64_t argument)
{
	struct dialogue dialogue = {
		.request.serve = serve_ioctl,
		.identity = *identity,
		.call = { .request = request,
			  .thread = thread_id(),
			  .argument = argument },
	};
	uint8_t head[SMALL_SIZE];
	int error = tnr_file_introduce(fd, identity);

	if (error)
		return error;
	read_head(&dialogue, head);
	return converse(&dialogue, tnr_request_run(&dialogue.request));
}

int tnr_call_open(uint32_t node, int flags)
{
	struct dialogue dialogue = { .request.serve = serve_open,
				     .identity.node = node,
				     .call.thread = thread_id() };
	int type = SOCK_STREAM | SOCK_CLOEXEC;
	int ends[2], error;
	long turn;

	if (tnr_service_connect())
		return -ENXIO;
	if (flags & O_NONBLOCK)
		type |= SOCK_NONBLOCK;
	if (socketpair(AF_UNIX, type, 0, ends))
		return -tnr_limit_explain(errno);

	turn = tnr_request_run_with_fd(&dialogue.request, ends[1]);
	tnr_syscall(SYS_close, ends[1]);
	error = converse(&dialogue, turn) ?:
			tnr_descriptor_label(ends[0], &dialogue.identity);
	if (error) {
		tnr_syscall(SYS_close, ends[0]);
		return error;
	}
	if (!(flags & O_CLOEXEC))
		tnr_syscall(SYS_fcntl, ends[0], F_SETFD, 0);
	return ends[0];
}
