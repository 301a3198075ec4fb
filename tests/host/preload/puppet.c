// SPDX-License-Identifier: MIT
/* A core that does as it is told, and gives each fault just what it asks. */
#include "forwarder/preload/memory/named.h"
#include "tests/host/preload/puppet.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

struct tnr_session {
	struct tnr_loop *loop;
	struct tnr_port *port;
	uint64_t counters[COUNTERS];
	bool stopped, failed;
};

#define PORT(session, op, ...) \
	(session)->port->ops->op((session)->port, ##__VA_ARGS__)

int tnr_session_create(struct tnr_session **session, struct tnr_loop *loop,
		       struct tnr_port *port,
		       const struct tnr_session_options *options tnr_unused)
{
	*session = tnr_zalloc(sizeof(**session));
	(*session)->loop = loop;
	(*session)->port = port;
	return 0;
}

const struct tnr_machine *
tnr_session_machine(struct tnr_session *session tnr_unused)
{
	static const struct tnr_machine machine = {
		.gpu_count = 1,
		.minors = { PUPPET_MINOR },
		.text_count = 3,
		.texts = { { "version", "puppet\n", 7 },
			   { "gpus/0000:01:00.0/information", "", 0 },
			   { "gpus/0000:01:00.0/power", "", 0 } },
	};

	return &machine;
}

int tnr_session_run(struct tnr_session *session)
{
	while (!session->stopped && !session->failed) {
		PORT(session, set_asleep, true);
		tnr_loop_run(session->loop,
			     PORT(session, poll) ? 0 : TNR_FOREVER);
		PORT(session, set_asleep, false);
	}
	if (!session->failed)
		return 0;
	PORT(session, fail);
	return -EPIPE;
}

void tnr_session_stop(struct tnr_session *session)
{
	session->stopped = true;
}

void tnr_session_destroy(struct tnr_session *session)
{
	if (getenv("PUPPET_SAYS_FAREWELL") &&
	    write(STDERR_FILENO, PUPPET_FAREWELL, strlen(PUPPET_FAREWELL)) < 0)
		abort();
	free(session);
}

void tnr_session_open(struct tnr_session *session, struct tnr_call *call)
{
	if (getrandom(&call->file.ticket, sizeof(call->file.ticket), 0) < 0)
		abort();
	PORT(session, finish, call, 0, NULL, 0);
}

static void answer(struct tnr_session *session, struct tnr_call *call,
		   int error)
{
	struct order *order = call->owner;
	struct tnr_write writes[] = {
		{ call->argument, order, sizeof(*order) },
		{ order->address, call->caller_op.data, order->count },
	};
	void *data = call->caller_op.data;

	PORT(session, finish, call, error, writes, error ? 0 : data ? 2 : 1);
	free(data);
	free(order);
}

/* What a call of cuMemHostRegister() notes, for the calling thread. */
__attribute__((visibility("default"))) void puppet_name_bytes(const void *start,
							      size_t size)
{
	tnr_registering =
		(struct tnr_bytes){ (uintptr_t)start, (uintptr_t)start + size };
}

/* As the core does, this has all in the heap. */
static void transfer(struct tnr_session *session, struct order *order)
{
	struct tnr_transfer *transfers = tnr_zalloc(2 * sizeof(*transfers));
	uint64_t *masks = tnr_zalloc(64 * sizeof(*masks));
	uint8_t *copies = tnr_zalloc(2 * TNR_PAGE_SIZE);

	for (size_t i = 0; i < 64; i++)
		masks[i] = 0xff00ff00ff00ff00;
	for (size_t at = 0; at < 2 * TNR_PAGE_SIZE; at += 8)
		tnr_put64(copies, at, order->value);
	for (size_t i = 0; i < 2; i++)
		transfers[i] = (struct tnr_transfer){
			(void *)order->memory, i ? order->count : order->first,
			copies + i * TNR_PAGE_SIZE,
			order->verb == STORE ? masks : NULL
		};
	PORT(session, transfer, transfers, 2);
	order->first = tnr_get64(copies, 8);
	order->count = tnr_get64(copies, TNR_PAGE_SIZE + 8);
	free(copies);
	free(masks);
	free(transfers);
}

static int obey(struct tnr_session *session, uint64_t file, struct order *order)
{
	struct tnr_memory *memory = (void *)order->memory;
	uint64_t offset = order->first * TNR_PAGE_SIZE;
	uint64_t loss_write[2] = { order->value };

	switch (order->verb) {
	case CREATE:
		memory = PORT(session, memory_create, order->count);
		order->memory = (uintptr_t)memory;
		return memory ? PORT(session, arm, file, memory, 0,
				     order->count, order->value) :
				-ENOMEM;
	case STORE:
	case COPY_OUT:
		transfer(session, order);
		break;
	case GIVE_BACK:
		PORT(session, give_back, memory);
		/* The core looks at its dirty pages once more. */
		order->value = tnr_get64(memory->view, TNR_PAGE_SIZE);
		PORT(session, memory_destroy, memory);
		break;
	case DESTROY:
		PORT(session, memory_destroy, memory);
		break;
	case PROTECT:
		order->value = PORT(session, protect, memory, order->first,
				    order->count, order->value);
		break;
	case PEEK:
		order->value =
			tnr_get64(tnr_memory_page(memory, order->first), 0);
		break;
	case POKE:
		tnr_put64(tnr_memory_page(memory, order->first), 0,
			  order->value);
		break;
	case ON_LOSS:
		PORT(session, on_loss, memory, offset, loss_write);
		break;
	case RAISE_EVENT:
		PORT(session, raise_event, file);
		break;
	case FAIL_SESSION:
		session->failed = true;
		break;
	case COUNT:
		order->value = session->counters[order->value];
	}
	return 0;
}

void tnr_session_ioctl(struct tnr_session *session, struct tnr_call *call)
{
	struct order *order;

	if (call->request != ORDER || call->head_size != sizeof(*order)) {
		PORT(session, finish, call, -EFAULT, NULL, 0);
		return;
	}
	session->counters[LAST_THREAD] = call->thread;
	order = call->owner = tnr_zalloc(sizeof(*order));
	memcpy(order, call->head, sizeof(*order));

	call->caller_op = (struct tnr_caller_op){
		.kind = order->verb == NAME_FD	? TNR_CALLER_OP_NAME_FD :
			order->verb == REGISTER ? TNR_CALLER_OP_REGISTRATION :
						  TNR_CALLER_OP_READ,
		.address = order->address,
		.size = order->count,
		.fd = order->value,
		.registration.shareable = PUPPET_SHAREABLE,
	};
	if (order->verb == INCREMENT)
		call->caller_op.data = tnr_zalloc(order->count);
	if (order->verb == INCREMENT || order->verb == NAME_FD ||
	    order->verb == REGISTER)
		PORT(session, caller_op, call);
	else
		answer(session, call, obey(session, call->file.id, order));
}

void tnr_session_resume(struct tnr_session *session, struct tnr_call *call,
			int error)
{
	const struct tnr_caller_op *op = &call->caller_op;
	struct order *order = call->owner;

	if (order->verb == INCREMENT)
		for (uint64_t i = 0; i < order->count; i++)
			((uint8_t *)op->data)[i]++;
	if (order->verb == NAME_FD)
		order->value = tnr_get64(&op->file.ticket, 16);
	if (order->verb == REGISTER) {
		order->memory = (uintptr_t)op->registration.memory;
		order->first = op->registration.first_page;
		order->value = op->registration.kind |
			       (op->registration.has_content ? HAS_CONTENT : 0);
	}
	answer(session, call, error);
}

void tnr_session_release(struct tnr_session *session, uint64_t file tnr_unused)
{
	session->counters[RELEASES]++;
}

void tnr_session_mapped(struct tnr_session *session,
			const struct tnr_file_name *file tnr_unused,
			struct tnr_memory *memory tnr_unused, uint64_t address)
{
	session->counters[LAST_MAPPED] = address;
}

void tnr_session_unmapped(struct tnr_session *session,
			  struct tnr_memory *memory)
{
	session->counters[UNMAPS]++;
	PORT(session, memory_destroy, memory);
}

void tnr_session_slice(struct tnr_session *session tnr_unused,
		       struct tnr_memory *memory tnr_unused,
		       struct tnr_slice *slice)
{
	slice->done(slice, -EAGAIN);
}

void tnr_session_fault(struct tnr_session *session, struct tnr_memory *memory,
		       uint64_t page, bool write)
{
	session->counters[FAULTS]++;
	PORT(session, protect, memory, page, 1,
	     write ? TNR_ACCESS_WRITE : TNR_ACCESS_READ);
}
