// SPDX-License-Identifier: MIT
/* A worker is exec'd, so that it holds nothing of any other client's. */
#include "gpud/listener/layout.h"
#include "gpud/listener/listener.h"
#include "gpud/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void __attribute__((noreturn)) exec_worker(int socket, int control)
{
	char socket_text[16], control_text[16];
	sigset_t blocked;

	snprintf(socket_text, sizeof(socket_text), "%d", socket);
	snprintf(control_text, sizeof(control_text), "%d", control);
	fcntl(socket, F_SETFD, 0);
	fcntl(control, F_SETFD, 0);
	sigemptyset(&blocked);
	sigaddset(&blocked, TNR_DISMISS_SIGNAL);
	/* A reload that is sent to the whole process group must end nobody. */
	sigaddset(&blocked, SIGHUP);
	sigprocmask(SIG_SETMASK, &blocked, NULL);

	tnr_layout_move_low();

	execl("/proc/self/exe", program_invocation_name, "--worker",
	      socket_text, control_text, NULL);
	_exit(127);
}

static int send_setup(struct tnr_peer *peer, const struct tnr_key *psk)
{
	const struct tnr_buffer *machine = &peer->account->machine;
	const char *client = peer->policy.name;
	struct tnr_worker_setup setup = { .policy = peer->policy,
					  .service = peer->hello.service,
					  .keyed = psk != NULL };
	int counters = -1, error;

	memcpy(setup.welcome.cookie, peer->cookie, sizeof(peer->cookie));
	snprintf(setup.name, sizeof(setup.name),
		 "tnr-gpud: %.40s%s%.64s pid %u", client, *client ? " " : "",
		 peer->address, peer->hello.pid);
	if (psk)
		setup.psk = *psk;
	if (peer->listener->metrics)
		peer->counters = tnr_counters_create(&counters);

	error = tnr_broker_send(peer->control, &setup, sizeof(setup), counters);
	tnr_key_wipe(&setup.psk);
	if (counters >= 0)
		close(counters);
	return error ?:
		       tnr_broker_send(peer->control, machine->data,
				       machine->size, -1);
}

int tnr_spawn_worker(struct tnr_peer *peer, const struct tnr_key *psk)
{
	int pair[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	peer->control = pair[0];
	tnr_random(peer->cookie, sizeof(peer->cookie));

	error = send_setup(peer, psk);
	if (!error) {
		peer->pid = fork();
		if (!peer->pid)
			exec_worker(peer->socket, pair[1]);
		if (peer->pid < 0)
			error = -errno;
	}
	close(pair[1]);
	if (error) {
		close(pair[0]);
		if (peer->counters)
			tnr_counters_destroy(peer->counters);
	}
	return error;
}
