// SPDX-License-Identifier: MIT
/*
 * Each worker for a GPU listens on a socket, its door, whose name has gpud's
 * address. A new listener finds them there, and each reports what it holds.
 */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/io/local.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PREFIX "tnr-gpud/%s/worker-"
/* A worker may be held up in the driver. Nobody else waits for longer. */
#define REPORT_TIME (2 * TNR_SECOND)

int tnr_adoption_open_door(const struct tnr_peer *peer)
{
	tnr_scoped char *name =
		tnr_format(PREFIX "%lx-%d", peer->listener->address,
			   peer->record.welcome.session, TNR_CONTROL_VERSION);

	return tnr_local_listen(name);
}

static bool take_report(struct tnr_peer *peer, int fds[TNR_SETUP_FDS])
{
	const uint64_t session = peer->record.welcome.session;
	struct tnr_record *record = &peer->record;

	/* In another namespace its pid would be somebody else's. */
	if (!tnr_record_read(record, fds[TNR_SETUP_RECORD]) ||
	    record->welcome.session != session ||
	    record->pid_namespace != tnr_pid_namespace() ||
	    peer->listener->working_count == TNR_MAX_WORKERS)
		return false;

	peer->counters = tnr_counters_view(fds[TNR_SETUP_COUNTERS]);
	peer->socket = fds[TNR_REPORT_CONNECTION];
	fds[TNR_REPORT_CONNECTION] = -1;
	peer->account = tnr_account_named(&peer->listener->accounts,
					  record->policy.name);
	/* If the settings allow it, the client keeps the user that it has. */
	if (!peer->account->settings)
		peer->account->policy.uid = record->policy.uid;
	return true;
}

static void read_report(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_peer *peer = container_of(op, struct tnr_peer, op);
	struct tnr_listener *listener = peer->listener;
	struct tnr_worker_report report;
	int fds[TNR_SETUP_FDS];
	ssize_t size = tnr_local_receive(peer->control, &report, sizeof(report),
					 fds, TNR_SETUP_FDS, MSG_DONTWAIT);

	if (size == -EAGAIN) {
		tnr_loop_poll(listener->loop, op, peer->control, POLLIN);
		return;
	}
	TAILQ_REMOVE(&listener->adopting, peer, entry);
	listener->leases.stale = true;
	if (size == sizeof(report) && take_report(peer, fds)) {
		tnr_listener_enrol(peer);
		tnr_registry_book(peer, &report);
		if (listener->started)
			tnr_review(peer);
	} else {
		if (size > 0)
			tnr_log("a worker of an earlier gpud cannot be adopted, and runs on by itself");
		close(peer->control);
		free(peer);
	}
	tnr_local_close(fds, TNR_SETUP_FDS);
}

static void knock(void *context, const char *name)
{
	struct tnr_listener *listener = context;
	char *end;
	const uint64_t session = strtoull(
		strstr(name, "/worker-") + strlen("/worker-"), &end, 16);
	const long version = *end ? strtol(end + 1, NULL, 10) : 0;
	struct tnr_peer *peer;
	int control;

	if (tnr_peers_find(&listener->adopting, session))
		return;
	control = tnr_local_connect(name, geteuid(), NULL);
	if (control < 0)
		return;
	if (version != TNR_CONTROL_VERSION) {
		tnr_log("a worker of an earlier gpud speaks version %ld, and this gpud %d: it runs on, but cannot resume until that release is back",
			version, TNR_CONTROL_VERSION);
		close(control);
		return;
	}

	peer = tnr_zalloc(sizeof(*peer));
	peer->listener = listener;
	peer->record.welcome.session = session;
	peer->control = control;
	peer->adopted = true;
	peer->op.done = read_report;
	TAILQ_INSERT_TAIL(&listener->adopting, peer, entry);
	tnr_loop_poll(listener->loop, &peer->op, control, POLLIN);
}

void tnr_adoption_run(struct tnr_listener *listener)
{
	tnr_scoped char *prefix = tnr_format(PREFIX, listener->address);
	const uint64_t deadline = tnr_now() + REPORT_TIME;
	uint64_t now;

	/* The kernel's list may skip a name, if another goes while it is read. */
	tnr_local_list(prefix, knock, listener);
	tnr_local_list(prefix, knock, listener);
	while (!TAILQ_EMPTY(&listener->adopting) &&
	       (now = tnr_now()) < deadline)
		tnr_loop_run(listener->loop, deadline - now);
	if (listener->working_count)
		tnr_log("adopted %u running process%s", listener->working_count,
			listener->working_count == 1 ? "" : "es");
}
