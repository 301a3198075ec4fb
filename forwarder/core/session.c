// SPDX-License-Identifier: MIT
#include "forwarder/core/rm/object.h"
#include "lib/link/dial.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define GOODBYE_TIME (3 * TNR_SECOND)

static bool is_set(const char *variable)
{
	const char *value = getenv(variable);

	return value && !strcmp(value, "1");
}

static int dial(struct tnr_session *session,
		const struct tnr_session_options *options)
{
	struct tnr_dial_options wanted = {
		.server = options->server,
		.key_file = options->key_file,
		.service = options->pid ? TNR_SERVICE_GPU : TNR_SERVICE_HOST,
		.pid = options->pid,
		.pid_namespace = options->pid_namespace,
	};
	int error = tnr_dial(&session->link, session->loop, &wanted,
			     &session->welcome, &session->machine);

	if (error)
		return error;
	session->abi = tnr_abi_find(session->machine.driver_version);
	if (session->abi)
		return 0;

	tnr_log("the GPU host's driver is %s, and this client knows branches %s; upgrade the client",
		session->machine.driver_version, tnr_abi_branches());
	tnr_link_destroy(&session->link);
	tnr_machine_clear(&session->machine);
	return -ENOTSUP;
}

int tnr_session_create(struct tnr_session **session, struct tnr_loop *loop,
		       struct tnr_port *port,
		       const struct tnr_session_options *options)
{
	struct tnr_session *made = tnr_zalloc(sizeof(*made));
	int error;

	made->loop = loop;
	made->port = port;
	error = dial(made, options);
	if (error) {
		free(made);
		return error;
	}

	tnr_link_allow_pump(&made->link);
	made->audit = is_set("TNR_AUDIT");
	made->strict_order = is_set("TNR_STRICT_ORDER");
	made->next_expiry = made->round_trip = TNR_FOREVER;
	made->now = tnr_now();
	tnr_watch_set_init(&made->dirty);
	tnr_pace_init(&made->pace);
	*session = made;
	return 0;
}

const struct tnr_machine *tnr_session_machine(struct tnr_session *session)
{
	return &session->machine;
}

struct tnr_stats tnr_session_stats(const struct tnr_session *session)
{
	struct tnr_stats stats = session->stats;

	stats.bytes_sent = session->link.bytes_sent;
	stats.bytes_received = session->link.bytes_received;
	return stats;
}

static int handle_frame(struct tnr_session *session, uint32_t type,
			struct tnr_reader *frame)
{
	switch (type) {
	case TNR_FRAME_PING:
		return 0;
	case TNR_FRAME_REPLY:
		return tnr_call_reply(session, frame);
	case TNR_FRAME_EVENT:
		return tnr_remote_event(session, frame);
	case TNR_FRAME_FAREWELL:
		tnr_dial_log_farewell(frame);
		return -ESHUTDOWN;
	default:
		return tnr_receive_frame(session, type, frame);
	}
}

static int handle_frames(struct tnr_session *session)
{
	struct tnr_reader frame;
	uint32_t type;
	int error = 0;

	while (!error && (type = tnr_link_next(&session->link, &frame)))
		error = handle_frame(session, type, &frame);
	return error;
}

static bool poll_port(struct tnr_session *session)
{
	struct tnr_port *port = session->port;

	return port->ops->poll && port->ops->poll(port);
}

static void set_asleep(struct tnr_session *session, bool asleep)
{
	struct tnr_port *port = session->port;

	if (port->ops->set_asleep)
		port->ops->set_asleep(port, asleep);
}

static void sleep_for(struct tnr_session *session, uint64_t timeout)
{
	/* Look again once every source of work is sure to wake us. */
	if (tnr_pace_at_rest(&session->pace, session->now))
		tnr_channel_trap_doorbells(session, true);
	tnr_link_flush(&session->link);
	set_asleep(session, true);
	if (!poll_port(session) && !session->stopping && !session->link.error &&
	    !tnr_link_has_frame(&session->link) &&
	    (tnr_link_congested(&session->link) ||
	     !tnr_channel_poll(session))) {
		tnr_loop_run(session->loop, timeout);
		session->stats.wakeups++;
	} else {
		/* A launch may be waiting for a writer, whose fault comes here. */
		tnr_loop_run(session->loop, 0);
	}
	set_asleep(session, false);
}

static void run_one_turn(struct tnr_session *session)
{
	struct tnr_link *link = &session->link;
	uint64_t timeout;
	bool polling;
	int error;

	session->now = tnr_now();
	session->active |= poll_port(session);
	error = handle_frames(session);
	if (error)
		link->error = error;
	if (link->error)
		return;

	tnr_fault_serve(session);
	tnr_send_poll(session);
	polling = tnr_channel_track_gets(session) ||
		  tnr_watch_set_count(&session->dirty);
	tnr_link_beat(link, session->now,
		      TNR_CLIENT_PATIENCE_SECONDS * TNR_SECOND);
	tnr_link_push(link);

	if (session->active) {
		tnr_channel_trap_doorbells(session, false);
		session->pace.active_at = session->now = tnr_now();
		session->active = false;
	}
	/* Until the doorbells are trapped, only polling finds a launch. */
	polling |= session->channels.count &&
		   !tnr_pace_at_rest(&session->pace, session->now);
	timeout = tnr_pace_timeout(&session->pace, session->now, polling);
	if (timeout)
		sleep_for(session, timeout);
	else if (!tnr_loop_run(session->loop, 0) && !tnr_link_poll(link))
		tnr_pace_relax(&session->pace);
}

int tnr_session_run(struct tnr_session *session)
{
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	while (!session->stopping && !session->link.error)
		run_one_turn(session);
	if (session->stopping)
		return 0;

	tnr_log("the GPU is lost: %s", tnr_link_failure(&session->link));
	session->failed = true;
	session->port->ops->fail(session->port);
	return session->link.error;
}

void tnr_session_stop(struct tnr_session *session)
{
	session->stopping = true;
}

/* gpud closes its end once the driver has freed all that the worker had. */
static void say_goodbye(struct tnr_link *link)
{
	uint64_t deadline = tnr_now() + GOODBYE_TIME;
	struct tnr_reader frame;

	tnr_link_drain(link, deadline);
	shutdown(link->fd, SHUT_WR);
	while (!link->error) {
		while (tnr_link_next(link, &frame))
			;
		tnr_link_wait(link, deadline);
	}
}

static void log_stats(const struct tnr_session *session)
{
	const struct tnr_stats *stats = &session->stats;

	tnr_log("stats: round_trips=%lu calls=%lu fetch_waits=%lu bytes_sent=%lu bytes_received=%lu faults=%lu wakeups=%lu batches_out=%lu batches_in=%lu submits=%lu hides=%lu rests=%lu",
		stats->calls + stats->fetch_waits, stats->calls,
		stats->fetch_waits, session->link.bytes_sent,
		session->link.bytes_received, stats->faults, stats->wakeups,
		stats->batches_out, stats->batches_in, stats->submits,
		stats->hides, stats->rests);
}

void tnr_session_destroy(struct tnr_session *session)
{
	bool linked = !session->link.error;
	struct tnr_region *region;

	/* Stores that the process made last may matter to another's GPU work. */
	if (linked)
		tnr_send_changes(session);
	session->failed = true;
	tnr_call_abort_all(session);
	tnr_prefetch_free(&session->answers);
	tnr_remote_forget_all(session);
	tnr_object_forget_file(session, 0);
	tnr_uvm_forget_all(session);
	while ((region = tnr_map_last(&session->regions)))
		tnr_region_destroy(region);

	if (linked && session->stats.calls)
		say_goodbye(&session->link);
	if (session->stats.calls && is_set("TNR_STATS"))
		log_stats(session);

	tnr_link_destroy(&session->link);
	tnr_machine_clear(&session->machine);
	tnr_watch_set_free(&session->dirty);
	tnr_landing_free(&session->landing);
	tnr_map_free(&session->objects);
	tnr_map_free(&session->regions);
	tnr_map_free(&session->channels);
	tnr_map_free(&session->usermodes);
	tnr_map_free(&session->uploads);
	tnr_buffer_free(&session->unacked);
	tnr_buffer_free(&session->held_frames);
	tnr_buffer_free(&session->hidden_runs);
	tnr_buffer_free(&session->faults);
	free(session->closing.items);
	free(session);
}
