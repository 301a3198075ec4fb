// SPDX-License-Identifier: MIT
/* A holder's main thread: it answers those that ask for the lease, until the job ends. */
#include "cli/pool/holder.h"
#include "cli/move/target.h"
#include "cli/pool/release.h"
#include "cli/pool/telling.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/io/local.h"
#include "lib/link/holder.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_ASKERS 512
#define TICK_MS 250
/* The first process closes the pipe a moment before it has ended. */
#define ENDING_TICK_MS 2
#define ENDING_TIME (100 * TNR_MS)
/* How long it tries to end its leases, after SIGTERM and otherwise. */
#define HURRIED_LEAVING_TIME (2 * TNR_SECOND)
#define LEAVING_TIME (300 * TNR_SECOND)

struct asker {
	int socket;
	enum {
		SILENT,
		WAITING,
		ANSWERED
	} state;
	struct tnr_holder_request request;
	/* In our namespace; 0 if it is not there. */
	pid_t pid;
	bool watches;
};

static struct holder {
	const struct tnr_holder_setup *setup;
	struct tnr_bids all;
	struct asker askers[MAX_ASKERS];
	size_t asker_count;
	int signals;
	bool terminated;
	uint64_t pipe_closed_at;
	struct tnr_telling telling;
	struct tnr_release release;
} holder;

static bool is_nvidia_smi(pid_t pid)
{
	tnr_scoped char *path = tnr_format("/proc/%d/comm", pid);
	char name[32];

	tnr_read_file(path, name, sizeof(name));
	return !strcmp(name, "nvidia-smi\n");
}

/* Returns false once it has gone. */
static bool hear(struct asker *asker)
{
	struct tnr_holder_request *request = &asker->request;

	if (asker->state != SILENT ||
	    tnr_local_receive(asker->socket, request, sizeof(*request), NULL, 0,
			      MSG_DONTWAIT) != sizeof(*request) ||
	    request->version != TNR_HOLDER_VERSION)
		return false;
	asker->state = WAITING;
	if (request->pid)
		asker->pid =
			tnr_target_find(request->pid_namespace, request->pid);
	asker->watches = !request->pid || is_nvidia_smi(asker->pid);
	return true;
}

/* Without a @bid, @text is the reason. */
static void answer(struct asker *asker, const struct tnr_bid *bid,
		   const char *text)
{
	struct tnr_holder_answer answer = { 0 };

	tnr_copy_text(answer.server, bid ? bid->address : "");
	tnr_copy_text(answer.key_file,
		      bid ? bid->key_files[asker->watches] : text);
	tnr_local_send(asker->socket, &answer, sizeof(answer), NULL, 0);
	asker->state = ANSWERED;
}

static void serve_watcher(struct asker *asker)
{
	const struct tnr_bids *all = &holder.all;
	const struct tnr_bid *bid = all->granted;

	/* A machine's nodes stay with one host, wherever its leases are. */
	if (!bid || (!asker->pid && strncmp(asker->request.server, bid->address,
					    sizeof(asker->request.server))))
		bid = all->home;
	if (bid && bid->usable)
		answer(asker, bid, "");
	else if (!bid && tnr_bids_count(all, TNR_BID_PASSED) == all->count)
		answer(asker, NULL, all->bids->why);
}

static void serve_user(struct asker *asker)
{
	const struct tnr_bids *all = &holder.all;
	const uint32_t patience = asker->request.patience;
	tnr_scoped char *wish = tnr_telling_wish(all);
	tnr_scoped char *why = NULL;

	if (all->granted && all->granted->usable && !all->returning) {
		tnr_tell_grant(&holder.telling, all);
		answer(asker, all->granted, "");
		return;
	}
	if (all->granted ? all->granted->status != TNR_BID_PASSED :
			   tnr_bids_count(all, TNR_BID_UNASKED))
		return;
	if (patience == TNR_WAIT_NOT)
		why = tnr_format("no host has %s free", wish);
	else if (patience == TNR_WAIT_IN_QUEUE && !holder.telling.at &&
		 tnr_bids_count(all, TNR_BID_PASSED) == all->count)
		why = tnr_format("no host can give %s", wish);
	tnr_tell_wait(&holder.telling, all, !why);
	if (why)
		answer(asker, NULL, why);
}

static void serve_askers(void)
{
	struct tnr_bids *all = &holder.all;
	bool wanted = false, watched = false;

	for (size_t i = 0; i < holder.asker_count; i++) {
		const struct asker *asker = &holder.askers[i];

		wanted |= asker->state != SILENT && !asker->watches;
		watched |= asker->state == WAITING && asker->watches;
	}
	if (!all->granted &&
	    (wanted != all->wanted ||
	     (watched && !all->watched && !all->home && !all->steady)))
		tnr_bids_begin_round(all);
	if (!wanted)
		holder.telling.at = 0;
	all->wanted = wanted;
	all->watched = watched;

	for (size_t i = 0; i < holder.asker_count; i++) {
		struct asker *asker = &holder.askers[i];

		if (asker->state != WAITING)
			continue;
		/* With the module, it is the forwarder's child that waits. */
		if (asker->pid && !tnr_process_lives(asker->pid))
			answer(asker, NULL, "the process has ended");
		else if (asker->watches)
			serve_watcher(asker);
		else
			serve_user(asker);
	}
}

/* A machine follows its pool to another driver release, once no host has its own. */
static void follow_driver(void)
{
	struct tnr_bids *all = &holder.all;

	if (!all->steady || !*all->release || all->granted || all->home ||
	    tnr_bids_count(all, TNR_BID_PASSED) < all->count)
		return;
	*all->release = '\0';
	tnr_bids_begin_round(all);
}

enum {
	POLL_CHANGED,
	POLL_SIGNALS,
	POLL_LISTENER,
	POLL_PIPE,
	POLL_ASKERS,
};

static void take_events(const struct pollfd *fds)
{
	struct signalfd_siginfo info;
	eventfd_t count;
	size_t kept = 0;
	int socket;

	eventfd_read(holder.all.changed, &count);
	while (read(holder.signals, &info, sizeof(info)) > 0)
		holder.terminated |= info.ssi_signo != SIGCHLD;
	if (fds[POLL_PIPE].revents)
		holder.pipe_closed_at = tnr_now();
	for (size_t i = 0; i < holder.asker_count; i++) {
		if (fds[POLL_ASKERS + i].revents && !hear(&holder.askers[i]))
			close(holder.askers[i].socket);
		else
			holder.askers[kept++] = holder.askers[i];
	}
	holder.asker_count = kept;
	if (!fds[POLL_LISTENER].revents)
		return;
	socket = tnr_local_accept(holder.setup->listener, geteuid(), NULL);
	if (socket >= 0)
		holder.askers[holder.asker_count++] =
			(struct asker){ .socket = socket };
}

/* Under the lock, which it drops meanwhile. */
static void await_events(void)
{
	const struct tnr_job *job = holder.setup->job;
	const bool listens = holder.asker_count < MAX_ASKERS &&
			     !holder.all.leaving;
	struct pollfd fds[POLL_ASKERS + MAX_ASKERS] = {
		[POLL_CHANGED] = { holder.all.changed, .events = POLLIN },
		[POLL_SIGNALS] = { holder.signals, .events = POLLIN },
		[POLL_LISTENER] = { listens ? holder.setup->listener : -1,
				    .events = POLLIN },
		[POLL_PIPE] = { .fd = job ? job->pipe : -1 },
	};

	for (size_t i = 0; i < holder.asker_count; i++)
		fds[POLL_ASKERS + i] = (struct pollfd){ holder.askers[i].socket,
							.events = POLLIN };
	pthread_mutex_unlock(&holder.all.lock);
	poll(fds, POLL_ASKERS + holder.asker_count,
	     tnr_now() < holder.pipe_closed_at + ENDING_TIME ? ENDING_TICK_MS :
							       TICK_MS);
	take_events(fds);
	pthread_mutex_lock(&holder.all.lock);
}

static bool is_needed(void)
{
	struct tnr_job *job = holder.setup->job;
	const bool had_first = job && job->first;
	const bool needed = job ? tnr_job_lives(job) : !holder.terminated;

	/* Whoever reads the command's output must not wait for us. */
	if (had_first && !job->first)
		dup2(STDOUT_FILENO, STDERR_FILENO);
	return needed;
}

static bool has_leases(void)
{
	for (size_t i = 0; i < holder.all.count; i++)
		if (holder.all.bids[i].has_lease)
			return true;
	return false;
}

static void leave(void)
{
	const uint64_t start = tnr_now();

	holder.all.leaving = true;
	tnr_bids_wake(&holder.all);
	while (has_leases() &&
	       tnr_now() - start < (holder.terminated ? HURRIED_LEAVING_TIME :
							LEAVING_TIME))
		await_events();
	for (size_t i = 0; i < holder.all.count; i++)
		for (size_t j = 0; j < 2; j++)
			unlink(holder.all.bids[i].key_files[j]);
}

static void set_up(const struct tnr_holder_setup *setup)
{
	const struct tnr_client_config *config = setup->config;
	struct tnr_bids *all = &holder.all;
	static struct tnr_servers servers;

	holder.setup = setup;
	holder.release.idle_seconds = config->idle_release;
	all->key_file = config->key_file;
	all->steady = !setup->job;
	all->keeps_model = setup->job || config->idle_release;
	all->polls = all->steady || config->idle_release;
	all->request.count = config->gpus;
	tnr_copy_text(all->request.type, config->type ?: "");
	tnr_copy_text(all->request.label, setup->label);

	tnr_servers_split(&servers, config->server);
	all->count = servers.count;
	for (size_t i = 0; i < servers.count; i++) {
		struct tnr_bid *bid = &all->bids[i];
		/* Two names for one host must not share a lease. */
		tnr_scoped char *seed = tnr_format(
			"%s %s %lu %s", setup->identity, servers.names[i],
			config->gpus, all->request.type);

		bid->address = servers.names[i];
		snprintf(bid->name, sizeof(bid->name), "%s-%012lx", setup->kind,
			 XXH64(seed, strlen(seed), 0) >> 16);
		bid->key_files[0] = tnr_format("%s.%s", setup->stem, bid->name);
		bid->key_files[1] = tnr_format("%s.watch", bid->key_files[0]);
	}
}

int tnr_holder_serve(const struct tnr_holder_setup *setup)
{
	set_up(setup);
	holder.signals =
		tnr_catch_signals((const int[]){ SIGCHLD, SIGINT, SIGTERM, 0 });
	if (holder.signals < 0 || !tnr_bids_start(&holder.all))
		return EXIT_FAILURE;

	pthread_mutex_lock(&holder.all.lock);
	while (is_needed()) {
		serve_askers();
		tnr_release_consider(&holder.release, &holder.all);
		follow_driver();
		await_events();
	}
	leave();
	return EXIT_SUCCESS;
}
