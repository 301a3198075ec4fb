// SPDX-License-Identifier: MIT
/*
 * tnr-forwarder: carries what applications ask of tnr_vgpu.ko to a GPU host.
 * The main thread attaches to the module and starts a child for each process.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "forwarder/module/children.h"
#include "forwarder/module/node_sync.h"
#include "forwarder/module/report.h"
#include "forwarder/module/sessions.h"
#include "forwarder/module/settings.h"
#include "forwarder/module/socket.h"
#include "forwarder/module/trace.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/io/notify.h"
#include "lib/link/holder.h"

/* Time for the GPU host to free what the processes had. */
#define STOP_TIME (5 * TNR_SECOND)

/* The module asks for these anew with each process. */
#define FOR_MODULE (CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN))
/* Each connection reads the key, which may be another user's. */
#define FOR_KEY CAP_TO_MASK(CAP_DAC_READ_SEARCH)
/* Without it, each process's io_uring counts against RLIMIT_MEMLOCK. */
#define FOR_RINGS CAP_TO_MASK(CAP_IPC_LOCK)

struct forwarder {
	struct tnr_client_config config;
	/* With no process in it. */
	struct tnr_session_options options;
	int signals;
	struct tnr_op signal;
	/* Becomes readable, and stays so, when the node sync is to end. */
	int stop;
	/* With @abruptly, the processes lose their GPU. */
	bool ending, abruptly;
	int status;
	struct tnr_socket socket;
};

static const char *explain(int error)
{
	switch (-error) {
	case ENOENT:
	case ENODEV:
		return "it is not loaded: run `modprobe tnr_vgpu`";
	case EACCES:
	case EPERM:
		return "that takes root, with CAP_SYS_ADMIN and CAP_NET_ADMIN";
	case EBUSY:
		return "another forwarder is attached";
	default:
		return strerror(-error);
	}
}

static int attach(struct forwarder *forwarder)
{
	int error, control = open(TNR_NL_CONTROL_PATH, O_RDWR | O_CLOEXEC);
	struct nl_msg *command;

	if (control < 0)
		return -errno;
	error = tnr_socket_open(&forwarder->socket, control);
	if (error)
		return error;

	command = tnr_socket_command(&forwarder->socket, TNR_NL_CMD_ATTACH, 0);
	nla_put_u32(command, TNR_NL_A_VERSION, TNR_NL_VERSION);
	return tnr_socket_call(&forwarder->socket, command);
}

static void handle_broken(struct tnr_socket *socket, int error)
{
	struct forwarder *forwarder =
		container_of(socket, struct forwarder, socket);

	tnr_log("lost the module: %s", strerror(-error));
	forwarder->status = EXIT_FAILURE;
	forwarder->ending = true;
}

/* It does no harm to a session that a child has accepted. */
static bool refuse(struct tnr_socket *socket, uint64_t id)
{
	struct nl_msg *refusal =
		tnr_socket_command(socket, TNR_NL_CMD_REFUSE, 0);
	int error;

	nla_put_u64(refusal, TNR_NL_A_SESSION, id);
	error = tnr_socket_send(socket, refusal);
	if (error)
		handle_broken(socket, error);
	return !error;
}

static bool handle_message(struct tnr_socket *socket, enum tnr_nl_type type,
			   struct nlattr **attributes)
{
	const struct forwarder *forwarder =
		container_of(socket, struct forwarder, socket);
	const uint64_t id = tnr_attribute_u64(attributes[TNR_NL_A_SESSION]);
	struct tnr_session_options options = forwarder->options;
	int error;

	if (type != TNR_NL_MSG_SESSION)
		return true;
	options.pid = tnr_attribute_u32(attributes[TNR_NL_A_PID]);
	options.pid_namespace =
		tnr_attribute_u64(attributes[TNR_NL_A_PID_NAMESPACE]);
	error = tnr_child_start(id, &options);
	if (!error)
		return true;

	tnr_log("cannot serve process %u: %s", options.pid, strerror(-error));
	return refuse(socket, id);
}

static void handle_signal(struct tnr_op *op, int result tnr_unused)
{
	struct forwarder *forwarder =
		container_of(op, struct forwarder, signal);
	struct signalfd_siginfo info;
	uint64_t failed;

	while (read(forwarder->signals, &info, sizeof(info)) > 0) {
		forwarder->ending |= info.ssi_signo != SIGCHLD;
		forwarder->abruptly |= info.ssi_signo == SIGINT;
	}
	/* A child may have died before it could accept its session. */
	while ((failed = tnr_children_reap()))
		refuse(&forwarder->socket, failed);
	tnr_loop_poll(forwarder->socket.loop, op, forwarder->signals, POLLIN);
}

static int drop_privilege(void)
{
	/* Otherwise root would get them all back with an exec. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return -errno;
	return tnr_keep_capabilities(FOR_MODULE | FOR_KEY | FOR_RINGS);
}

static int start(struct forwarder *forwarder, struct tnr_loop *loop)
{
	static const struct tnr_socket_handlers handlers = {
		.message = handle_message,
		.broken = handle_broken,
	};
	static const int signals[] = { SIGTERM, SIGINT, SIGCHLD, 0 };
	int error;

	forwarder->signals = tnr_catch_signals(signals);
	forwarder->stop = eventfd(0, EFD_CLOEXEC);
	if (forwarder->signals < 0 || forwarder->stop < 0)
		return -errno;
	forwarder->signal.done = handle_signal;
	tnr_loop_poll(loop, &forwarder->signal, forwarder->signals, POLLIN);

	error = drop_privilege();
	if (!error)
		error = tnr_sessions_init(&forwarder->config);
	if (!error)
		error = tnr_trace_start(loop);
	if (!error)
		error = tnr_socket_listen(&forwarder->socket, loop, &handlers);
	if (!error)
		error = tnr_node_sync_start(&forwarder->options,
					    forwarder->socket.control,
					    forwarder->stop);
	return error;
}

/* Returns whether it got to serve. */
static bool serve(struct forwarder *forwarder)
{
	struct tnr_loop *loop = tnr_loop_create();
	bool started = tnr_report_start(loop, forwarder->config.metrics);
	int error = started ? start(forwarder, loop) : 0;

	if (error) {
		tnr_log("cannot start: %s", strerror(-error));
		started = false;
	}
	while (started && !forwarder->ending)
		tnr_loop_run(loop, TNR_FOREVER);

	tnr_notify("STOPPING=1");
	tnr_report_stop();
	tnr_socket_stop_listening(&forwarder->socket);
	tnr_loop_destroy(loop);
	return started;
}

static void leave(const struct forwarder *forwarder, uint64_t deadline)
{
	unsigned int count;

	if (forwarder->abruptly)
		tnr_children_stop(deadline);
	count = tnr_sessions_exit();
	if (count) {
		tnr_log("leaving %u running process%s to the next forwarder",
			count, count == 1 ? "" : "es");
		return;
	}
	tnr_trace_remove();
	rmdir(TNR_RUN_FOLDER);
}

int main(int argc, char **argv)
{
	static struct forwarder forwarder;
	uint64_t deadline;
	int error;

	tnr_log_init("tnr-forwarder");
	tnr_settings_read(&forwarder.config, argc, argv);
	forwarder.options.server = forwarder.config.server;
	forwarder.options.key_file = forwarder.config.gpus ?
					     TNR_MACHINE_HOLDER :
					     forwarder.config.key_file;

	error = attach(&forwarder);
	if (error == -EPROTONOSUPPORT) {
		tnr_log("the module tnr_vgpu speaks version %u and this forwarder %u: install one release of both, then run `rmmod tnr_vgpu; modprobe tnr_vgpu`",
			tnr_socket_module_version(&forwarder.socket),
			TNR_NL_VERSION);
		return EXIT_FAILURE;
	}
	if (error) {
		tnr_log("cannot attach to the module tnr_vgpu: %s",
			explain(error));
		return EXIT_FAILURE;
	}
	tnr_loop_report_fallback();
	if (!serve(&forwarder))
		return EXIT_FAILURE;

	eventfd_write(forwarder.stop, 1);
	deadline = tnr_now() + STOP_TIME;
	leave(&forwarder, deadline);
	/* A thread that is still connecting must not meet exit()'s cleanup. */
	if (!tnr_node_sync_await(deadline))
		_exit(forwarder.status);
	return forwarder.status;
}
