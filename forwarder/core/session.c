// SPDX-License-Identifier: MIT
/* The core as a port sees it, and its loop. */
#include "forwarder/core/ahead.h"
#include "forwarder/core/park.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

struct tnr_session {
	struct tnr_connection connection;
	struct tnr_loop *loop;
	bool stopping;

	struct tnr_uplink uplink;
	struct tnr_parking *parking;
	struct tnr_calls *calls;
	struct tnr_files *files;
	struct tnr_rm *rm;
	struct tnr_regions *regions;
};

int tnr_session_create(struct tnr_session **session, struct tnr_loop *loop,
		       struct tnr_port *port,
		       const struct tnr_session_options *options)
{
	struct tnr_session *made = tnr_zalloc(sizeof(*made));
	struct tnr_connection *connection = &made->connection;
	struct tnr_uplink *uplink = &made->uplink;
	int error;

	made->loop = loop;
	connection->port = port;
	tnr_uplink_init(uplink, connection, loop, options);
	error = tnr_uplink_dial(uplink, NULL, NULL);
	if (error) {
		tnr_log("%s", uplink->why);
		tnr_uplink_destroy(uplink);
		free(made);
		return error;
	}

	tnr_pace_init(&connection->pace);
	connection->abi = tnr_abi_find(uplink->machine.driver_version);
	connection->hints = tnr_hints_apply(connection->abi);
	connection->now = tnr_now();
	made->files = tnr_files_create(connection);
	made->rm = tnr_rm_create(connection, &made->regions);
	made->calls = tnr_calls_create(connection, made->files, made->rm,
				       made->regions, &uplink->pass.welcome);
	made->parking = tnr_parking_create(&(struct tnr_parts){
		uplink, made->calls, made->files, made->rm, made->regions });
	*session = made;
	return 0;
}

const struct tnr_machine *tnr_session_machine(struct tnr_session *session)
{
	return &session->uplink.machine;
}

struct tnr_stats tnr_session_stats(const struct tnr_session *session)
{
	struct tnr_stats stats = session->connection.stats;

	stats.bytes_sent = tnr_link_sent(&session->connection.link);
	stats.bytes_received = tnr_link_received(&session->connection.link);
	return stats;
}

void tnr_session_open(struct tnr_session *session, struct tnr_call *call)
{
	if (!tnr_parking_keeps(session->parking, call, true))
		tnr_calls_open(session->calls, call);
}

void tnr_session_ioctl(struct tnr_session *session, struct tnr_call *call)
{
	if (!tnr_parking_keeps(session->parking, call, false))
		tnr_calls_ioctl(session->calls, call);
}

void tnr_session_resume(struct tnr_session *session, struct tnr_call *call,
			int error)
{
	tnr_calls_resume(session->calls, call, error);
}

void tnr_session_release(struct tnr_session *session, uint64_t file)
{
	tnr_calls_release(session->calls, file);
}

void tnr_session_mapped(struct tnr_session *session,
			const struct tnr_file_name *file,
			struct tnr_memory *memory, uint64_t address)
{
	session->connection.active = true;
	tnr_ahead_retract(tnr_calls_ahead(session->calls));
	tnr_rm_uvm_mapped(session->rm, tnr_files_find(session->files, file->id),
			  memory, address);
}

void tnr_session_unmapped(struct tnr_session *session,
			  struct tnr_memory *memory)
{
	session->connection.active = true;
	tnr_rm_unmapped(memory);
}

void tnr_session_fault(struct tnr_session *session tnr_unused,
		       struct tnr_memory *memory, uint64_t page, bool write)
{
	tnr_region_fault(memory->owner, page, write);
}

void tnr_session_slice(struct tnr_session *session tnr_unused,
		       struct tnr_memory *memory, struct tnr_slice *slice)
{
	tnr_region_slice(memory->owner, slice);
}

static int handle_frame(struct tnr_session *session, uint32_t type,
			struct tnr_reader *frame)
{
	switch (type) {
	case TNR_FRAME_REPLY:
		return tnr_calls_reply(session->calls, frame);
	case TNR_FRAME_OUTCOME:
	case TNR_FRAME_NOTES:
		return tnr_ahead_receive(tnr_calls_ahead(session->calls), type,
					 frame);
	case TNR_FRAME_EVENT:
		return tnr_files_event(session->files, frame);
	case TNR_FRAME_FAREWELL:
		tnr_dial_log_farewell(frame);
		tnr_uplink_dismissed(&session->uplink);
		return -ESHUTDOWN;
	default:
		return tnr_regions_receive(session->regions, type, frame);
	}
}

static int handle_frames(struct tnr_session *session)
{
	struct tnr_reader frame;
	uint32_t type;
	int error = 0;

	while (!error) {
		type = tnr_regions_next_deferred(session->regions, &frame);
		if (!type) {
			type = tnr_link_next(&session->connection.link, &frame);
			if (!type)
				break;
			if (tnr_regions_defer(session->regions, type, frame))
				continue;
		}
		error = handle_frame(session, type, &frame);
	}
	return error;
}

static bool poll_port(struct tnr_session *session)
{
	struct tnr_port *port = session->connection.port;

	return port->ops->poll && port->ops->poll(port);
}

static void set_asleep(struct tnr_session *session, bool asleep)
{
	struct tnr_port *port = session->connection.port;

	if (port->ops->set_asleep)
		port->ops->set_asleep(port, asleep);
}

static void sleep_for(struct tnr_session *session, uint64_t timeout)
{
	struct tnr_connection *connection = &session->connection;

	/* Look again once every source of work is sure to wake us. */
	if (tnr_pace_at_rest(&connection->pace, connection->now))
		tnr_regions_trap_doorbells(session->regions, true);
	tnr_link_flush(&connection->link);
	set_asleep(session, true);
	if (!poll_port(session) && !session->stopping &&
	    !connection->link.error && !tnr_link_has_frame(&connection->link) &&
	    (tnr_link_congested(&connection->link) ||
	     !tnr_rm_has_work(session->rm))) {
		tnr_loop_run(session->loop, timeout);
		connection->stats.wakeups++;
	} else {
		/* A launch may be waiting for a writer, whose fault comes here. */
		tnr_loop_run(session->loop, 0);
	}
	set_asleep(session, false);
}

/* The end of a connection that only watches the host costs no process its GPU. */
static void report_loss(const struct tnr_uplink *uplink, const char *why)
{
	if (uplink->pass.service == TNR_SERVICE_GPU)
		tnr_log("the GPU is lost: %s", why);
	else
		tnr_log("out of touch with the GPU host: %s", why);
}

/* Returns 0, or a negative errno once the GPU is lost. */
static int run_one_turn(struct tnr_session *session)
{
	struct tnr_connection *connection = &session->connection;
	struct tnr_link *link = &connection->link;
	uint64_t timeout, due;
	int error;

	connection->now = tnr_now();
	connection->active |= poll_port(session);
	error = handle_frames(session);
	if (error) {
		link->error = error;
		report_loss(&session->uplink, tnr_link_failure(link));
		return error;
	}
	error = tnr_uplink_tend(&session->uplink);
	if (error) {
		report_loss(&session->uplink, session->uplink.why);
		return error;
	}

	due = tnr_parking_poll(session->parking);
	timeout = tnr_regions_poll(session->regions,
				   tnr_rm_track_gets(session->rm));
	tnr_calls_poll(session->calls);
	tnr_link_push(link);

	due = tnr_min(due, tnr_uplink_timeout(&session->uplink));
	if (timeout)
		sleep_for(session, tnr_min(timeout, due));
	else if (!tnr_loop_run(session->loop, 0) && !tnr_link_poll(link))
		tnr_pace_relax(&connection->pace);
	return 0;
}

int tnr_session_run(struct tnr_session *session)
{
	struct tnr_connection *connection = &session->connection;
	int error = 0;

	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	while (!session->stopping && !error)
		error = run_one_turn(session);
	if (!error)
		return 0;

	connection->failed = true;
	connection->port->ops->fail(connection->port);
	return error;
}

void tnr_session_stop(struct tnr_session *session)
{
	session->stopping = true;
}

static void log_stats(const struct tnr_session *session)
{
	const struct tnr_stats *stats = &session->connection.stats;

	tnr_log("stats: round_trips=%lu calls=%lu fetch_waits=%lu bytes_sent=%lu bytes_received=%lu faults=%lu wakeups=%lu batches_out=%lu batches_in=%lu submits=%lu hides=%lu rests=%lu foreseen=%lu retracted=%lu",
		stats->calls + stats->fetch_waits, stats->calls,
		stats->fetch_waits, tnr_link_sent(&session->connection.link),
		tnr_link_received(&session->connection.link), stats->faults,
		stats->wakeups, stats->batches_out, stats->batches_in,
		stats->submits, stats->hides, stats->rests, stats->foreseen,
		stats->retracted);
}

void tnr_session_destroy(struct tnr_session *session)
{
	struct tnr_connection *connection = &session->connection;
	bool linked = !connection->failed;

	/* Stores that the process made last may matter to another's GPU work. */
	if (linked) {
		tnr_regions_send(session->regions);
		tnr_ahead_save(tnr_calls_ahead(session->calls));
	}
	connection->failed = true;
	tnr_parking_destroy(session->parking);
	tnr_calls_destroy(session->calls);
	tnr_rm_destroy(session->rm);
	tnr_files_destroy(session->files);

	if (linked)
		tnr_uplink_hang_up(&session->uplink);
	if (connection->stats.calls && tnr_env_is("TNR_STATS", "1"))
		log_stats(session);

	tnr_uplink_destroy(&session->uplink);
	free(session);
}
