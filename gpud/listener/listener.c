// SPDX-License-Identifier: MIT
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/abi/machine.h"
#include "lib/io/local.h"
#include "lib/io/metrics.h"
#include "lib/io/notify.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How often deadlines are looked at, while there are any. */
#define TICK (250 * TNR_MS)

static void accept_peer(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, accept);
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	int fd;

	fd = accept4(listener->socket, (struct sockaddr *)&address, &size,
		     SOCK_CLOEXEC);
	/* Out of descriptors: the main loop asks again in a while. */
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		return;
	tnr_loop_poll(listener->loop, op, listener->socket, POLLIN);
	if (fd >= 0)
		tnr_greeting_begin(listener, fd, &address);
}

void tnr_listener_enrol(struct tnr_peer *peer)
{
	const uint32_t service = peer->record.hello.service;

	peer->deadline = TNR_FOREVER;
	TAILQ_INSERT_TAIL(&peer->listener->working, peer, entry);
	peer->listener->working_count++;
	peer->account->workers[service]++;
	peer->account->started[service]++;
	peer->listener->leases.stale = true;
	/* Its requests are judged by the settings. */
	if (peer->listener->started)
		tnr_registry_serve(peer);
}

static void settle_account(struct tnr_peer *peer, int status)
{
	struct tnr_account *account = peer->account;

	if (WIFEXITED(status) && WEXITSTATUS(status) == TNR_EXIT_HANDSHAKE)
		account->rebuffs[TNR_REBUFF_TLS]++;
	tnr_usage_add(&account->usage, peer);
	account->usage.counters.gpu_bytes = 0;
	account->usage.counters.pinned_bytes = 0;
	if (peer->counters)
		tnr_counters_destroy(peer->counters);
	account->workers[peer->record.hello.service]--;
	tnr_accounts_sweep(&peer->listener->accounts);
}

/*
 * The listener holds the connection open until now, so that a client that sees
 * it close knows that the driver has freed all that the worker had.
 */
void tnr_listener_bury(struct tnr_peer *peer, int status)
{
	struct tnr_listener *listener = peer->listener;

	if (peer->revoked)
		tnr_log("%s: %s", peer->record.address,
			peer->record.lease ?
				"its machine has come back without it" :
				TNR_REVOKED);
	else if (WIFSIGNALED(status) && !listener->stopping)
		tnr_log("%s: worker %d was ended by signal %d (%s)",
			peer->record.address, peer->record.pid,
			WTERMSIG(status), strsignal(WTERMSIG(status)));
	tnr_registry_forget(peer);
	tnr_leases_note_end(peer);
	TAILQ_REMOVE(&listener->working, peer, entry);
	listener->working_count--;
	settle_account(peer, status);
	shutdown(peer->socket, SHUT_RDWR);
	tnr_local_close(&peer->socket, 1);
	close(peer->control);
	explicit_bzero(&peer->record, sizeof(peer->record));
	free(peer);
}

static void reap(struct tnr_listener *listener, pid_t pid, int status)
{
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &listener->working, entry)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE. */
		if (peer->record.pid == pid && !peer->adopted)
			break;
	if (peer)
		tnr_listener_bury(peer, status);
}

static unsigned int count_gpu_workers(const struct tnr_listener *listener)
{
	const struct tnr_peer *peer;
	unsigned int count = 0;

	TAILQ_FOREACH(peer, &listener->working, entry)
		count += peer->record.hello.service == TNR_SERVICE_GPU;
	return count;
}

/* A job with a lease may be between two of its processes. */
static bool has_held_leases(const struct tnr_listener *listener)
{
	return listener->leases.leased & ~listener->leases.standing;
}

static bool has_jobs(const struct tnr_listener *listener)
{
	return count_gpu_workers(listener) || has_held_leases(listener);
}

/* Host connections are not waited for: a forwarder keeps one open for ever. */
static void begin_drain(struct tnr_listener *listener)
{
	uint64_t seconds = listener->settings.drain_time;
	unsigned int count = count_gpu_workers(listener);

	tnr_notify("STOPPING=1");
	listener->drain_end = tnr_now() + seconds * TNR_SECOND;
	listener->leases.stale = true;
	if (!has_jobs(listener) || !seconds)
		return;
	tnr_socket_await_successor(listener);
	tnr_log("stopping: waiting up to %lu s for %u process%s%s; signal again to stop now",
		seconds, count, count == 1 ? "" : "es",
		has_held_leases(listener) ? " and the leases' jobs" : "");
	tnr_notify(
		"STATUS=Waiting for clients to finish\nEXTEND_TIMEOUT_USEC=%llu",
		(seconds + 10) * TNR_SECOND / TNR_US);
}

static void handle_signal(struct tnr_listener *listener, uint32_t number)
{
	if (number == SIGHUP)
		tnr_reload(listener);
	else if (number == SIGUSR2)
		listener->leaving = !listener->stopping;
	else if (number == SIGTERM && !listener->drain_end)
		begin_drain(listener);
	else if (number != SIGCHLD)
		listener->stopping = true;
}

static void read_signals(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, signal);
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	while (read(listener->signals, &info, sizeof(info)) > 0)
		handle_signal(listener, info.ssi_signo);
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		reap(listener, pid, status);
	tnr_loop_poll(listener->loop, op, listener->signals, POLLIN);
}

static void announce(const struct tnr_listener *listener)
{
	const struct tnr_machine *machine = listener->accounts.machine;
	size_t keys = tnr_settings_count_keys(&listener->settings);
	const char *address = listener->address;

	tnr_log("%u GPU%s, driver %s, %zu key%s, listening on %s",
		machine->gpu_count, machine->gpu_count == 1 ? "" : "s",
		machine->driver_version, keys, keys == 1 ? "" : "s", address);
	tnr_notify("READY=1\nSTATUS=Listening on %s", address);
}

/* Returns whether any dismissed worker is left. */
static bool kill_overdue(struct tnr_listener *listener)
{
	uint64_t now = tnr_now();
	struct tnr_peer *peer;
	bool any = false;

	TAILQ_FOREACH(peer, &listener->working, entry) {
		any |= peer->deadline != TNR_FOREVER;
		if (peer->deadline < now)
			kill(peer->record.pid, SIGKILL);
	}
	return any;
}

static void serve_one_turn(struct tnr_listener *listener)
{
	const bool timed = tnr_leases_tend(listener);
	bool hurried = kill_overdue(listener) || timed ||
		       listener->greeting_count || listener->drain_end ||
		       !listener->accept.pending;

	if (!tnr_loop_run(listener->loop, hurried ? TICK : TNR_FOREVER) &&
	    !listener->accept.pending)
		accept_peer(&listener->accept, 0);

	tnr_greeting_expire(listener);
	if (listener->drain_end && !listener->leaving &&
	    (!has_jobs(listener) || tnr_now() >= listener->drain_end))
		listener->stopping = true;
}

static int start(struct tnr_listener *listener,
		 const struct tnr_machine *machine)
{
	static const int signals[] = { SIGCHLD, SIGHUP,	 SIGINT,
				       SIGTERM, SIGUSR2, 0 };
	const struct tnr_settings *settings = &listener->settings;
	struct tnr_peer *peer;

	listener->loop = tnr_loop_create();
	listener->signals = tnr_catch_signals(signals);
	if (listener->signals < 0) {
		tnr_log("cannot start: %s", strerror(errno));
		return -1;
	}
	if (settings->metrics) {
		listener->metrics =
			tnr_metrics_create(listener->loop, settings->metrics,
					   tnr_listener_collect, listener);
		if (!listener->metrics)
			return -1;
	}

	TAILQ_INIT(&listener->greeting);
	TAILQ_INIT(&listener->working);
	TAILQ_INIT(&listener->adopting);
	tnr_net_format_local(listener->socket, listener->address);
	tnr_accounts_init(&listener->accounts, machine, settings->first_uid);
	if (!tnr_leases_start(listener))
		return -1;
	tnr_adoption_run(listener);
	tnr_accounts_apply(&listener->accounts, settings);
	listener->started = true;
	tnr_leases_review(listener);
	TAILQ_FOREACH(peer, &listener->working, entry) {
		tnr_review(peer);
		tnr_registry_serve(peer);
	}
	tnr_operator_start(listener);
	tnr_loop_poll(listener->loop, &listener->accept, listener->socket,
		      POLLIN);
	tnr_loop_poll(listener->loop, &listener->signal, listener->signals,
		      POLLIN);
	announce(listener);
	return 0;
}

static void end_workers(struct tnr_listener *listener)
{
	unsigned int count = count_gpu_workers(listener);
	struct tnr_peer *peer;

	tnr_notify("STOPPING=1");
	if (count)
		tnr_log("stopping: ending %u process%s", count,
			count == 1 ? "" : "es");
	TAILQ_FOREACH(peer, &listener->working, entry)
		tnr_worker_dismiss(peer, TNR_FLEET_DRAINING);
	while (listener->working_count)
		serve_one_turn(listener);
}

static void stop(struct tnr_listener *listener)
{
	end_workers(listener);
	tnr_greeting_end_all(listener);
	if (listener->metrics)
		tnr_metrics_destroy(listener->metrics);
	tnr_map_free(&listener->clients);
	tnr_operator_stop(listener);
	tnr_leases_stop(listener);
	tnr_accounts_free(&listener->accounts);
	tnr_settings_free(&listener->settings);
	tnr_loop_destroy(listener->loop);
}

/* As after a crash. Any tidying up would end the workers' connections. */
static void __attribute__((noreturn)) leave(struct tnr_listener *listener)
{
	unsigned int count = count_gpu_workers(listener);

	tnr_log("leaving %u running process%s to the next gpud", count,
		count == 1 ? "" : "es");
	_exit(EXIT_SUCCESS);
}

int tnr_listener_run(int socket, const struct tnr_machine *machine,
		     const struct tnr_capacities *capacities,
		     const struct tnr_options *options,
		     const struct tnr_settings *settings)
{
	struct tnr_listener listener = {
		.options = *options,
		.settings = *settings,
		.leases.capacities = capacities,
		.socket = socket,
		.accept.done = accept_peer,
		.signal.done = read_signals,
	};

	if (start(&listener, machine))
		return EXIT_FAILURE;
	while (!listener.stopping && !listener.leaving)
		serve_one_turn(&listener);
	if (listener.leaving)
		leave(&listener);
	stop(&listener);
	return EXIT_SUCCESS;
}
