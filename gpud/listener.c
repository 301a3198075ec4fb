// SPDX-License-Identifier: MIT
#include "gpud/listener.h"
#include "lib/log.h"
#include "lib/machine.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_GREETING 256
#define GREETING_TIME (5 * TNR_SECOND)

static void leave_greeting(struct tnr_peer *peer)
{
	tnr_loop_cancel(peer->listener->loop, &peer->op);
	TAILQ_REMOVE(&peer->listener->greeting, peer, entry);
	peer->listener->greeting_count--;
}

/* Tells both the log and the client, as far as that is possible at once. */
static void turn_away(struct tnr_peer *peer, const char *reason)
{
	struct {
		struct tnr_frame header;
		char text[256];
	} frame = { .header.type = TNR_FRAME_FAREWELL };

	tnr_log("%s: turned away: %s", peer->address, reason);
	snprintf(frame.text, sizeof(frame.text), "%s", reason);
	frame.header.size = strlen(frame.text);
	send(peer->socket, &frame,
	     sizeof(frame.header) + ROUND_UP(frame.header.size, 8),
	     MSG_DONTWAIT | MSG_NOSIGNAL);

	leave_greeting(peer);
	close(peer->socket);
	free(peer);
}

static void admit(struct tnr_peer *peer)
{
	struct tnr_listener *listener = peer->listener;
	const struct tnr_hello *hello = &peer->hello;
	char reason[160];
	int error;

	if (hello->oldest_version > TNR_WIRE_VERSION ||
	    !hello->newest_version) {
		snprintf(
			reason, sizeof(reason),
			"the client speaks protocol %u to %u, and gpud 1 to %u; upgrade gpud",
			hello->oldest_version, hello->newest_version,
			TNR_WIRE_VERSION);
		turn_away(peer, reason);
		return;
	}
	if (listener->working_count == TNR_MAX_WORKERS) {
		turn_away(peer, "gpud serves as many processes as it may");
		return;
	}

	tnr_net_tune(peer->socket);
	error = tnr_spawn_worker(peer, tnr_min(hello->newest_version,
					       TNR_WIRE_VERSION));
	if (error) {
		snprintf(reason, sizeof(reason),
			 "gpud cannot start a worker: %s", strerror(-error));
		turn_away(peer, reason);
		return;
	}

	leave_greeting(peer);
	TAILQ_INSERT_TAIL(&listener->working, peer, entry);
	listener->working_count++;
	tnr_registry_serve(peer);
}

static void read_greeting(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_peer *peer = container_of(op, struct tnr_peer, op);
	ssize_t size =
		recv(peer->socket, (char *)&peer->hello + peer->hello_size,
		     sizeof(peer->hello) - peer->hello_size, MSG_DONTWAIT);

	if (size > 0)
		peer->hello_size += size;

	if (!size || (size < 0 && errno != EAGAIN))
		turn_away(peer, "it hung up before its greeting");
	else if (peer->hello_size >= sizeof(peer->hello.magic) &&
		 peer->hello.magic != TNR_WIRE_MAGIC)
		turn_away(peer, "it is no tnr_vgpu client");
	else if (peer->hello_size == sizeof(peer->hello))
		admit(peer);
	else
		tnr_loop_poll(peer->listener->loop, op, peer->socket, POLLIN);
}

static void accept_peer(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, accept);
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	struct tnr_peer *peer;
	int fd;

	fd = accept4(listener->socket, (struct sockaddr *)&address, &size,
		     SOCK_CLOEXEC);
	/* Out of descriptors: the main loop asks again in a while. */
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		return;
	tnr_loop_poll(listener->loop, op, listener->socket, POLLIN);
	if (fd < 0)
		return;

	/* A real client greets at once, so the oldest is the least likely. */
	if (listener->greeting_count == MAX_GREETING)
		turn_away(TAILQ_FIRST(&listener->greeting),
			  "too many connections wait to greet");

	peer = tnr_zalloc(sizeof(*peer));
	peer->listener = listener;
	peer->socket = fd;
	peer->deadline = tnr_now() + GREETING_TIME;
	peer->op.done = read_greeting;
	tnr_net_format(&address, peer->address);
	TAILQ_INSERT_TAIL(&listener->greeting, peer, entry);
	listener->greeting_count++;
	read_greeting(&peer->op, 0);
}

/*
 * The listener holds the connection open until now, so that a client that sees
 * it close knows that the driver has freed all that the worker had.
 */
static void bury(struct tnr_listener *listener, pid_t pid, int status)
{
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &listener->working, entry)
		if (peer->pid == pid)
			break;
	if (!peer)
		return;

	if (WIFSIGNALED(status) && !listener->stopping)
		tnr_log("%s: worker %d was ended by signal %d (%s)",
			peer->address, pid, WTERMSIG(status),
			strsignal(WTERMSIG(status)));
	tnr_registry_forget(peer);
	TAILQ_REMOVE(&listener->working, peer, entry);
	listener->working_count--;
	shutdown(peer->socket, SHUT_RDWR);
	close(peer->socket);
	close(peer->control);
	free(peer);
}

static void read_signals(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, signal);
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	while (read(listener->signals, &info, sizeof(info)) > 0)
		if (info.ssi_signo != SIGCHLD)
			listener->stopping = true;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		bury(listener, pid, status);
	tnr_loop_poll(listener->loop, op, listener->signals, POLLIN);
}

static int open_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void announce(int socket, const struct tnr_machine *machine)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	char text[TNR_ENDPOINT_SIZE];

	getsockname(socket, (struct sockaddr *)&address, &size);
	tnr_net_format(&address, text);
	tnr_log("%u GPU%s, driver %s, listening on %s", machine->gpu_count,
		machine->gpu_count == 1 ? "" : "s", machine->driver_version,
		text);
}

static void serve_one_turn(struct tnr_listener *listener)
{
	bool hurried = listener->greeting_count || !listener->accept.pending;
	struct tnr_peer *oldest;

	if (!tnr_loop_run(listener->loop,
			  hurried ? 250 * TNR_MS : TNR_FOREVER) &&
	    !listener->accept.pending)
		accept_peer(&listener->accept, 0);

	while ((oldest = TAILQ_FIRST(&listener->greeting)) &&
	       oldest->deadline < tnr_now())
		turn_away(oldest, "it sent no greeting in time");
}

static void stop(struct tnr_listener *listener)
{
	struct tnr_peer *peer;
	int status;

	tnr_loop_cancel(listener->loop, &listener->accept);
	tnr_loop_cancel(listener->loop, &listener->signal);
	close(listener->socket);
	while ((peer = TAILQ_FIRST(&listener->greeting)))
		turn_away(peer, "gpud is stopping");
	TAILQ_FOREACH(peer, &listener->working, entry)
		kill(peer->pid, SIGKILL);
	while ((peer = TAILQ_FIRST(&listener->working))) {
		waitpid(peer->pid, &status, 0);
		bury(listener, peer->pid, status);
	}
	tnr_map_free(&listener->clients);
	tnr_buffer_free(&listener->machine);
	tnr_loop_destroy(listener->loop);
}

int tnr_listener_run(int socket, const struct tnr_machine *machine)
{
	struct tnr_listener listener = {
		.loop = tnr_loop_create(),
		.socket = socket,
		.signals = open_signals(),
		.accept.done = accept_peer,
		.signal.done = read_signals,
	};

	if (!listener.loop || listener.signals < 0) {
		tnr_log("cannot start: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	TAILQ_INIT(&listener.greeting);
	TAILQ_INIT(&listener.working);
	tnr_machine_encode(machine, &listener.machine);
	tnr_loop_poll(listener.loop, &listener.accept, socket, POLLIN);
	tnr_loop_poll(listener.loop, &listener.signal, listener.signals,
		      POLLIN);
	announce(socket, machine);

	while (!listener.stopping)
		serve_one_turn(&listener);
	stop(&listener);
	return EXIT_SUCCESS;
}
