// SPDX-License-Identifier: MIT
/* A worker is exec'd, so that it holds nothing of any other client's. */
#include "gpud/listener/layout.h"
#include "gpud/listener/listener.h"
#include "gpud/notes.h"
#include "lib/base/process.h"
#include "lib/io/local.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* For a worker to say why it ends. It is killed if it takes longer. */
#define DISMISSAL_TIME (2 * TNR_SECOND)

static void __attribute__((noreturn)) exec_worker(int socket, int control)
{
	char socket_text[16], control_text[16];
	sigset_t blocked;

	snprintf(socket_text, sizeof(socket_text), "%d", socket);
	snprintf(control_text, sizeof(control_text), "%d", control);
	fcntl(socket, F_SETFD, 0);
	fcntl(control, F_SETFD, 0);
	sigemptyset(&blocked);
	/* A reload or restart that is sent to the whole group must end nobody. */
	sigaddset(&blocked, SIGHUP);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_SETMASK, &blocked, NULL);

	tnr_layout_move_low();

	execl("/proc/self/exe", program_invocation_name, "--worker",
	      socket_text, control_text, NULL);
	_exit(127);
}

/* A standing lease's key is in other hands than its client's. */
static int share_notes(const struct tnr_peer *peer)
{
	struct tnr_gpu_lease *lease = tnr_leases_of_peer(peer);
	int *notes = lease && lease->standing ? &lease->notes :
						&peer->account->notes;

	if (*notes < 0)
		*notes = tnr_notes_create();
	return fcntl(*notes, F_DUPFD_CLOEXEC, 0);
}

/* Returns 0 or a negative errno, and leaves @fds for the caller to close. */
static int open_files(struct tnr_peer *peer, int fds[TNR_SETUP_FDS])
{
	fds[TNR_SETUP_COUNTERS] = tnr_counters_create();
	if (fds[TNR_SETUP_COUNTERS] < 0)
		return -errno;
	if (peer->record.hello.service == TNR_SERVICE_HOST)
		return 0;
	fds[TNR_SETUP_RECORD] = tnr_record_write(&peer->record);
	if (fds[TNR_SETUP_RECORD] < 0)
		return -errno;
	fds[TNR_SETUP_NOTES] = share_notes(peer);
	fds[TNR_SETUP_DOOR] = tnr_adoption_open_door(peer);
	return fds[TNR_SETUP_DOOR] < 0 ? fds[TNR_SETUP_DOOR] : 0;
}

static int send_machine(const struct tnr_peer *peer)
{
	const struct tnr_buffer *machine = &peer->account->machine;
	const struct tnr_policy *policy = &peer->record.policy;
	struct tnr_buffer less = { 0 };
	struct tnr_machine part;
	int error;

	if (policy->denied_count != peer->account->policy.denied_count) {
		tnr_policy_filter(policy, peer->listener->accounts.machine,
				  &part);
		tnr_machine_encode(&part, &less);
		machine = &less;
	}
	error = tnr_local_send(peer->control, machine->data, machine->size,
			       NULL, 0);
	tnr_buffer_free(&less);
	return error;
}

static int send_setup(struct tnr_peer *peer,
		      const struct tnr_protection *protection)
{
	const struct tnr_record *record = &peer->record;
	const char *client = record->policy.name;
	struct tnr_worker_setup setup = { .welcome = record->welcome,
					  .policy = record->policy,
					  .service = record->hello.service,
					  .protection = *protection };
	int fds[TNR_SETUP_FDS] = { -1, -1, -1, -1 };
	int error = open_files(peer, fds);

	snprintf(setup.name, sizeof(setup.name),
		 "tnr-gpud: %.40s%s%.64s pid %u", client, *client ? " " : "",
		 record->address, record->hello.pid);
	if (!error)
		error = tnr_local_send(peer->control, &setup, sizeof(setup),
				       fds, TNR_SETUP_FDS);
	if (!error)
		error = send_machine(peer);
	if (!error)
		peer->counters = tnr_counters_view(fds[TNR_SETUP_COUNTERS]);
	explicit_bzero(&setup, sizeof(setup));
	tnr_local_close(fds, TNR_SETUP_FDS);
	return error;
}

int tnr_spawn_worker(struct tnr_peer *peer,
		     const struct tnr_protection *protection)
{
	struct tnr_record *record = &peer->record;
	int pair[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	peer->control = pair[0];
	tnr_random(&record->welcome,
		   offsetof(struct tnr_wire_welcome, hold_seconds));
	/* In a hello, 0 stands for none. */
	record->welcome.session |= 1;
	record->welcome.hold_seconds = peer->listener->settings.hold_time;
	record->pid_namespace = tnr_pid_namespace();
	record->started = time(NULL);

	record->pid = fork();
	if (!record->pid)
		exec_worker(peer->socket, pair[1]);
	error = record->pid < 0 ? -errno : send_setup(peer, protection);
	close(pair[1]);
	if (error && record->pid > 0)
		kill(record->pid, SIGKILL);
	if (error)
		close(pair[0]);
	return error;
}

int tnr_worker_order(const struct tnr_peer *peer, const struct tnr_order *order,
		     int fd)
{
	return tnr_local_send(peer->control, order, sizeof(*order), &fd, 1);
}

void tnr_worker_dismiss(struct tnr_peer *peer, const char *reason)
{
	struct tnr_order order = { .kind = TNR_ORDER_DISMISS };

	snprintf(order.reason, sizeof(order.reason), "%s", reason);
	tnr_worker_order(peer, &order, -1);
	peer->deadline = tnr_min(peer->deadline, tnr_now() + DISMISSAL_TIME);
	peer->revoked = false;
}
