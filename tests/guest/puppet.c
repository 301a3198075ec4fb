/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "lib/base/map.h"
#include "tests/guest/puppet.h"

struct job {
	struct puppet_order order;
	bool has_order, is_resumed;
	uint8_t *data;
};

struct tnr_session {
	struct tnr_loop *loop;
	struct tnr_port *port;
	bool stopped, ignores_faults, hangs_open;
	struct puppet_report report;
	/* Memories by their number, and calls by their address. */
	struct tnr_map memories, calls, hanging;
	uint64_t last_memory;
};

/* Each session is a process, so these lie in memory that all of them share. */
static struct {
	atomic_ulong started, alive;
} * sessions;

static void __attribute__((constructor)) share_counts(void)
{
	sessions = mmap(NULL, sizeof(*sessions), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (sessions == MAP_FAILED)
		abort();
}

int tnr_session_create(struct tnr_session **session, struct tnr_loop *loop,
		       struct tnr_port *port,
		       const struct tnr_session_options *options)
{
	*session = tnr_zalloc(sizeof(**session));
	(*session)->loop = loop;
	(*session)->port = port;
	(*session)->report.session = ++sessions->started;
	(*session)->report.pid = options->pid;
	sessions->alive++;
	return 0;
}

const struct tnr_machine *
tnr_session_machine(struct tnr_session *session tnr_unused)
{
	static const struct tnr_machine machine = {
		.driver_version = "puppet",
		.gpu_count = 2,
		.minors = { 0, 247 },
		.text_count = 6,
		.texts = {
			{ "version", "puppet\n", 7 },
			{ "gpus/0000:00:06.0/information", "first\n", 6 },
			{ "gpus/0000:00:07.0/information", "", 0 },
			/* The module has to refuse these. */
			{ "version", "again\n", 6 },
			{ "version/below", "below\n", 6 },
			{ "../outside", "outside\n", 8 },
		},
	};

	return &machine;
}

int tnr_session_run(struct tnr_session *session)
{
	struct tnr_port *port = session->port;

	/* The core wakes as often for its pings, and the port counts on that. */
	while (!session->stopped) {
		tnr_loop_run(session->loop, 2 * TNR_SECOND);
		if (port->ops->poll)
			port->ops->poll(port);
	}
	return 0;
}

/* The puppet has no link, so nothing to count. */
struct tnr_stats tnr_session_stats(const struct tnr_session *session tnr_unused)
{
	return (struct tnr_stats){ 0 };
}

void tnr_session_stop(struct tnr_session *session)
{
	session->stopped = true;
}

static void finish(struct tnr_session *session, struct tnr_call *call,
		   int result)
{
	struct job *job = call->owner;
	const struct tnr_write writes[] = {
		{ call->argument, &job->order, sizeof(job->order) },
		{ job->order.value, job->data, job->order.size },
	};

	session->report.sessions_alive = sessions->alive;
	session->report.hanging = session->hanging.count;
	session->report.thread = call->thread;
	session->report.file = call->file.id;
	session->report.ticket = tnr_get64(&call->file.ticket, 16);
	job->order.report = session->report;

	tnr_map_remove(&session->calls, (uintptr_t)call);
	session->port->ops->finish(session->port, call, result, writes,
				   result ? 0 : job->has_order + !!job->data);
	free(job->data);
	free(job);
}

void tnr_session_destroy(struct tnr_session *session)
{
	struct tnr_call *call;

	while ((call = tnr_map_last(&session->calls)))
		finish(session, call, -EIO);
	for (size_t i = 0; i < session->memories.count; i++)
		session->port->ops->memory_destroy(
			session->port, session->memories.entries[i].value);

	tnr_map_free(&session->memories);
	tnr_map_free(&session->calls);
	tnr_map_free(&session->hanging);
	free(session);
	sessions->alive--;
}

static uint64_t number_of(struct tnr_session *session,
			  struct tnr_memory *memory)
{
	if (!memory->owner) {
		memory->owner = (void *)++session->last_memory;
		tnr_map_put(&session->memories, session->last_memory, memory);
	}
	return (uintptr_t)memory->owner;
}

static bool changes_soon(const volatile uint64_t *word)
{
	const uint64_t value = *word, end = tnr_now() + 100 * TNR_US;

	while (tnr_now() < end)
		continue;
	return *word != value;
}

static void transfer(struct tnr_port *port, struct tnr_memory *memory,
		     struct puppet_order *order)
{
	const uint64_t masks[TNR_PAGE_SIZE / 64] = { order->address };
	struct tnr_transfer *list = tnr_zalloc(order->count * sizeof(*list));
	uint8_t *copies = tnr_zalloc(order->count * TNR_PAGE_SIZE);

	for (uint64_t i = 0; i < order->count; i++) {
		list[i] =
			(struct tnr_transfer){ memory,
					       order->first + i * order->size,
					       copies + i * TNR_PAGE_SIZE,
					       order->address ? masks : NULL };
		tnr_put64(list[i].copy, 0, order->value);
	}
	port->ops->transfer(port, list, order->count);
	order->value = tnr_get64(copies, 0) -
		       tnr_get64(list[order->count - 1].copy, 0);
	free(copies);
	free(list);
}

static int act_on_memory(struct tnr_session *session, struct tnr_call *call,
			 struct puppet_order *order)
{
	struct tnr_memory *memory =
		tnr_map_get(&session->memories, order->memory);
	const uint64_t loss_write[] = { order->value, order->value };
	struct tnr_port *port = session->port;

	if (!memory)
		return -ENOENT;

	switch (order->verb) {
	case PUPPET_TRANSFER:
		transfer(port, memory, order);
		return 0;
	case PUPPET_GIVE_BACK:
	case PUPPET_DESTROY:
		if (order->verb == PUPPET_GIVE_BACK)
			port->ops->give_back(port, memory);
		tnr_map_remove(&session->memories, order->memory);
		port->ops->memory_destroy(port, memory);
		return 0;
	case PUPPET_ARM:
		return port->ops->arm(port, call->caller_op.file.id, memory,
				      order->first, order->count, order->value);
	case PUPPET_PROTECT:
	case PUPPET_FREEZE:
		order->value = port->ops->protect(port, memory, order->first,
						  order->count, order->value);
		if (order->verb == PUPPET_FREEZE)
			order->value = changes_soon((uint64_t *)memory->view);
		return 0;
	case PUPPET_PEEK:
		order->value = tnr_get64(memory->view, order->address);
		return 0;
	case PUPPET_POKE:
		tnr_put64(memory->view, order->address, order->value);
		return 0;
	case PUPPET_SUM:
		for (uint64_t i = 0; i < order->count; i++)
			order->value +=
				tnr_get64(memory->view,
					  (order->first + i) * TNR_PAGE_SIZE);
		return 0;
	case PUPPET_ON_LOSS:
		port->ops->on_loss(port, memory, order->address, loss_write);
		return 0;
	default:
		return -EINVAL;
	}
}

static void read_order(struct tnr_session *session, struct tnr_call *call)
{
	struct job *job = call->owner;

	call->caller_op = (struct tnr_caller_op){ .kind = TNR_CALLER_OP_READ,
						  .address = call->argument,
						  .size = sizeof(job->order),
						  .data = &job->order };
	session->port->ops->caller_op(session->port, call);
}

static void resume_hanging(struct tnr_session *session)
{
	struct tnr_call *call;
	struct job *job;

	while ((call = tnr_map_last(&session->hanging))) {
		tnr_map_remove(&session->hanging, (uintptr_t)call);
		job = call->owner;
		job->is_resumed = true;
		if (job->has_order)
			read_order(session, call);
		else
			finish(session, call, 0);
	}
}

/* After the order's caller op, if it has one. */
static int act(struct tnr_session *session, struct tnr_call *call)
{
	const struct tnr_registration *registration =
		&call->caller_op.registration;
	struct tnr_port *port = session->port;
	struct job *job = call->owner;
	struct puppet_order *order = &job->order;
	struct tnr_memory *memory;

	switch (order->verb) {
	case PUPPET_REPORT:
		return 0;
	case PUPPET_INVERT:
		for (uint64_t i = 0; i < order->size; i++)
			job->data[i] = ~job->data[i];
		return 0;
	case PUPPET_RESUME:
		resume_hanging(session);
		return 0;
	case PUPPET_HANG_OPEN:
		session->hangs_open = true;
		return 0;
	case PUPPET_NAME:
		order->value = call->caller_op.file.id;
		return 0;
	case PUPPET_RAISE:
		port->ops->raise_event(port, call->caller_op.file.id);
		return 0;
	case PUPPET_FAIL:
		port->ops->fail(port);
		return 0;
	case PUPPET_CREATE:
		memory = port->ops->memory_create(port, order->count);
		if (memory)
			order->memory = number_of(session, memory);
		return memory ? 0 : -ENOMEM;
	case PUPPET_REGISTER:
		order->memory = number_of(session, registration->memory);
		order->first = registration->first_page;
		order->value = registration->kind;
		order->has_content = registration->has_content;
		return 0;
	case PUPPET_IGNORE_FAULTS:
		session->ignores_faults = order->value;
		return 0;
	default:
		return act_on_memory(session, call, order);
	}
}

static void start(struct tnr_session *session, struct tnr_call *call)
{
	struct tnr_caller_op *op = &call->caller_op;
	struct job *job = call->owner;
	const struct puppet_order *order = &job->order;

	job->has_order = true;
	*op = (struct tnr_caller_op){ .address = order->address,
				      .size = order->size,
				      .fd = order->fd };
	switch (order->verb) {
	case PUPPET_HANG:
		tnr_map_put(&session->hanging, (uintptr_t)call, call);
		return;
	case PUPPET_INVERT:
		op->kind = TNR_CALLER_OP_READ;
		op->data = job->data = tnr_zalloc(order->size + 1);
		break;
	case PUPPET_NAME:
	case PUPPET_RAISE:
	case PUPPET_ARM:
		op->kind = TNR_CALLER_OP_NAME_FD;
		break;
	case PUPPET_REGISTER:
		op->kind = TNR_CALLER_OP_REGISTRATION;
		op->registration.read_only = order->value;
		op->registration.shareable = PUPPET_SHAREABLE;
		break;
	default:
		finish(session, call, act(session, call));
		return;
	}
	session->port->ops->caller_op(session->port, call);
}

static struct job *job_new(struct tnr_session *session, struct tnr_call *call)
{
	tnr_map_put(&session->calls, (uintptr_t)call, call);
	return call->owner = tnr_zalloc(sizeof(struct job));
}

void tnr_session_open(struct tnr_session *session, struct tnr_call *call)
{
	job_new(session, call);
	tnr_put64(&call->file.ticket, 16, call->file.id);
	if (session->hangs_open)
		tnr_map_put(&session->hanging, (uintptr_t)call, call);
	else
		finish(session, call, 0);
	session->hangs_open = false;
}

void tnr_session_ioctl(struct tnr_session *session, struct tnr_call *call)
{
	struct job *job = job_new(session, call);

	if (call->request != PUPPET_IOCTL) {
		finish(session, call, -ENOTTY);
	} else if (call->head_size == sizeof(job->order)) {
		memcpy(&job->order, call->head, call->head_size);
		start(session, call);
	} else {
		read_order(session, call);
	}
}

void tnr_session_resume(struct tnr_session *session, struct tnr_call *call,
			int error)
{
	struct job *job = call->owner;

	if (job->is_resumed)
		session->report.resume_error = error;
	if (error || job->is_resumed)
		finish(session, call, error);
	else if (!job->has_order)
		start(session, call);
	else
		finish(session, call, act(session, call));
}

void tnr_session_release(struct tnr_session *session, uint64_t file tnr_unused)
{
	session->report.releases++;
}

void tnr_session_mapped(struct tnr_session *session,
			const struct tnr_file_name *file tnr_unused,
			struct tnr_memory *memory, uint64_t address)
{
	session->report.mapped++;
	session->report.mapped_memory = number_of(session, memory);
	session->report.mapped_address = address;
	session->report.unmapped_before_mapped = session->report.unmapped;
}

void tnr_session_unmapped(struct tnr_session *session,
			  struct tnr_memory *memory)
{
	session->report.unmapped++;
	tnr_map_remove(&session->memories, number_of(session, memory));
	session->port->ops->memory_destroy(session->port, memory);
}

void tnr_session_fault(struct tnr_session *session, struct tnr_memory *memory,
		       uint64_t page, bool write)
{
	session->report.faults++;
	session->report.fault_page = page;
	session->report.fault_write = write;
	if (!session->ignores_faults)
		session->port->ops->protect(session->port, memory, page, 1,
					    write ? TNR_ACCESS_WRITE :
						    TNR_ACCESS_READ);
}
