// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "forwarder/module/call.h"
#include "forwarder/module/memory.h"
#include "forwarder/module/process.h"
#include "forwarder/module/trace.h"
#include "lib/base/log.h"
#include "lib/link/companion.h"

static void fail(struct tnr_port *port)
{
	ioctl(tnr_process_of(port)->socket.control, TNR_NL_IOC_FAIL);
}

void tnr_process_give_up(struct tnr_process *process, const char *what,
			 int error)
{
	tnr_log("process %u loses its GPU: %s: %s", process->options.pid, what,
		strerror(-error));
	fail(&process->port);
}

void tnr_process_send(struct tnr_process *process, struct nl_msg *command)
{
	int error = tnr_socket_send(&process->socket, command);

	if (error)
		tnr_process_give_up(process, "sending to the module", error);
}

static void raise_event(struct tnr_port *port, uint64_t file)
{
	struct tnr_process *process = tnr_process_of(port);
	struct nl_msg *command =
		tnr_socket_command(&process->socket, TNR_NL_CMD_RAISE_EVENT, 0);

	nla_put_u64(command, TNR_NL_A_FILE, file);
	tnr_process_send(process, command);
}

static void publish_counters(struct tnr_process *process)
{
	struct tnr_stats stats = tnr_session_stats(process->session);

	tnr_sessions_count(process->slot, &stats);
}

/* No request comes through memory. */
static bool poll_slot(struct tnr_port *port)
{
	struct tnr_process *process = tnr_process_of(port);

	publish_counters(process);
	if (atomic_load_explicit(&process->slot->stop, memory_order_relaxed)) {
		fail(port);
		tnr_session_stop(process->session);
	}
	return false;
}

/* This process has no thread yet, and maps nothing of the application's. */
static int start_companion(struct tnr_port *port tnr_unused)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -1;
	if (!fork())
		tnr_companion_main(pair[1]);
	close(pair[1]);
	return pair[0];
}

static bool tracing(struct tnr_port *port tnr_unused)
{
	return tnr_trace_has_readers();
}

static void trace(struct tnr_port *port, const char *line)
{
	tnr_trace_line(tnr_process_of(port)->options.pid, line);
}

static const struct tnr_port_ops port_ops = {
	.caller_op = tnr_module_caller_op,
	.finish = tnr_module_finish,
	.memory_create = tnr_module_memory_create,
	.memory_destroy = tnr_module_memory_destroy,
	.arm = tnr_module_arm,
	.protect = tnr_module_protect,
	.transfer = tnr_module_transfer,
	.give_back = tnr_module_give_back,
	.on_loss = tnr_module_on_loss,
	.raise_event = raise_event,
	.fail = fail,
	.start_companion = start_companion,
	.poll = poll_slot,
	.tracing = tracing,
	.trace = trace,
};

static void handle_mapped(struct tnr_process *process,
			  struct nlattr **attributes)
{
	const struct tnr_file_name file = tnr_module_file_name(attributes);
	struct tnr_memory *memory = tnr_module_memory_add(
		process, tnr_attribute_u64(attributes[TNR_NL_A_MEMORY]),
		tnr_attribute_u64(attributes[TNR_NL_A_SIZE]) / TNR_PAGE_SIZE,
		NULL);

	if (memory)
		tnr_session_mapped(
			process->session, &file, memory,
			tnr_attribute_u64(attributes[TNR_NL_A_ADDRESS]));
}

/* The core may have destroyed the memory while the message was on its way. */
static void handle_memory(struct tnr_process *process, enum tnr_nl_type type,
			  struct nlattr **attributes)
{
	struct tnr_memory *memory =
		tnr_map_get(&process->memories,
			    tnr_attribute_u64(attributes[TNR_NL_A_MEMORY]));

	if (!memory)
		return;
	if (type == TNR_NL_MSG_UNMAPPED)
		tnr_session_unmapped(process->session, memory);
	else
		tnr_session_fault(process->session, memory,
				  tnr_attribute_u64(attributes[TNR_NL_A_PAGE]),
				  attributes[TNR_NL_A_WRITE]);
}

static bool handle_message(struct tnr_socket *socket, enum tnr_nl_type type,
			   struct nlattr **attributes)
{
	struct tnr_process *process =
		container_of(socket, struct tnr_process, socket);

	switch (type) {
	case TNR_NL_MSG_OPEN:
	case TNR_NL_MSG_IOCTL:
		tnr_module_call_start(process, type, attributes);
		return true;
	case TNR_NL_MSG_RESULT:
		tnr_module_call_resume(process, attributes);
		return true;
	case TNR_NL_MSG_RELEASE:
		tnr_session_release(
			process->session,
			tnr_attribute_u64(attributes[TNR_NL_A_FILE]));
		return true;
	case TNR_NL_MSG_MAPPED:
		handle_mapped(process, attributes);
		return true;
	case TNR_NL_MSG_UNMAPPED:
	case TNR_NL_MSG_FAULT:
		handle_memory(process, type, attributes);
		return true;
	case TNR_NL_MSG_END:
		tnr_session_stop(process->session);
		return false;
	default:
		return true;
	}
}

static void handle_broken(struct tnr_socket *socket, int error)
{
	struct tnr_process *process =
		container_of(socket, struct tnr_process, socket);

	tnr_process_give_up(process, "talking to the module", error);
	tnr_session_stop(process->session);
}

static const struct tnr_socket_handlers handlers = {
	.message = handle_message,
	.broken = handle_broken,
};

static int serve(struct tnr_process *process, struct tnr_loop *loop)
{
	int error;

	error = tnr_session_create(&process->session, loop, &process->port,
				   &process->options);
	if (error)
		return error;

	__atomic_store_n(&process->slot->entry.waits, false, __ATOMIC_RELAXED);
	error = tnr_socket_listen(&process->socket, loop, &handlers);
	if (error)
		tnr_process_give_up(process, "listening to the module", error);
	else
		error = tnr_session_run(process->session);
	publish_counters(process);

	/* Destroying runs the loop, which must not bring the core more work. */
	tnr_socket_stop_listening(&process->socket);
	tnr_session_destroy(process->session);
	return error;
}

static int accept_session(struct tnr_process *process, uint64_t id, int control)
{
	int error = tnr_socket_open(&process->socket, control);
	struct nl_msg *command;

	if (error)
		return error;
	command = tnr_socket_command(&process->socket, TNR_NL_CMD_ACCEPT, 0);
	nla_put_u64(command, TNR_NL_A_SESSION, id);
	error = tnr_socket_call(&process->socket, command);
	if (error)
		tnr_socket_close(&process->socket);
	return error;
}

int tnr_process_serve(uint64_t id, const struct tnr_session_options *options,
		      struct tnr_slot *slot)
{
	struct tnr_process process = { .port.ops = &port_ops,
				       .options = *options,
				       .slot = slot };
	struct tnr_loop *loop = tnr_loop_create();
	int control = open(TNR_NL_CONTROL_PATH, O_RDWR | O_CLOEXEC);
	int error = control < 0 ? -errno :
				  accept_session(&process, id, control);

	if (error) {
		tnr_log("cannot serve process %u: %s", options->pid,
			strerror(-error));
	} else {
		tnr_debug("process %u has come", options->pid);
		error = serve(&process, loop);
		tnr_debug("process %u has gone", options->pid);
		tnr_socket_close(&process.socket);
	}

	/* This fails the session, if the application is still there. */
	if (control >= 0)
		close(control);
	if (loop)
		tnr_loop_destroy(loop);
	tnr_map_free(&process.calls);
	tnr_map_free(&process.memories);
	return error;
}
