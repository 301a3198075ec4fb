// SPDX-License-Identifier: MIT
/* A worker is exec'd, so that it holds nothing of any other client's. */
#include "gpud/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <unistd.h>

static void __attribute__((noreturn)) exec_worker(int socket, int control)
{
	char socket_text[16], control_text[16];
	sigset_t none;

	snprintf(socket_text, sizeof(socket_text), "%d", socket);
	snprintf(control_text, sizeof(control_text), "%d", control);
	fcntl(socket, F_SETFD, 0);
	fcntl(control, F_SETFD, 0);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	/*
	 * Managed memory must be mapped at the client's own addresses, which
	 * grow down from the top. The legacy layout puts the worker's libraries
	 * and buffers a third of the way up instead, even without ASLR.
	 */
	personality(personality(0xffffffff) | ADDR_COMPAT_LAYOUT);

	execl("/proc/self/exe", program_invocation_name, "--worker",
	      socket_text, control_text, NULL);
	_exit(127);
}

static int send_setup(const struct tnr_peer *peer, uint32_t version)
{
	struct tnr_worker_setup setup = { .welcome.version = version,
					  .policy = peer->policy };
	const struct tnr_buffer *machine = &peer->listener->machine;
	struct tnr_buffer message = { 0 };
	int error;

	memcpy(setup.welcome.cookie, peer->cookie, sizeof(peer->cookie));
	snprintf(setup.name, sizeof(setup.name), "%.64s pid %u", peer->address,
		 peer->hello.pid);
	tnr_buffer_put(&message, &setup, sizeof(setup));
	tnr_buffer_put(&message, machine->data, machine->size);
	error = tnr_broker_send(peer->control, message.data, message.size, -1);
	tnr_buffer_free(&message);
	return error;
}

int tnr_spawn_worker(struct tnr_peer *peer, uint32_t version)
{
	int pair[2], error;

	if (getrandom(peer->cookie, sizeof(peer->cookie), 0) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	peer->control = pair[0];

	error = send_setup(peer, version);
	if (!error) {
		peer->pid = fork();
		if (!peer->pid)
			exec_worker(peer->socket, pair[1]);
		if (peer->pid < 0)
			error = -errno;
	}
	close(pair[1]);
	if (error)
		close(pair[0]);
	return error;
}
