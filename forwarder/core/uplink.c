// SPDX-License-Identifier: MIT
#include "forwarder/core/uplink.h"
#include "lib/base/log.h"
#include "lib/io/local.h"
#include "lib/link/companion.h"
#include "lib/link/holder.h"

#include <errno.h>
#include <stdio.h>

#define GOODBYE_TIME (3 * TNR_SECOND)

static void begin_stream(struct tnr_uplink *uplink)
{
	struct tnr_link *link = &uplink->connection->link;
	const uint64_t sent = tnr_link_sent(link);
	const uint64_t received = tnr_link_received(link);

	tnr_link_init(link, uplink->loop, -1);
	tnr_link_number(link);
	link->bytes_sent = sent;
	link->bytes_received = received;
}

void tnr_uplink_init(struct tnr_uplink *uplink,
		     struct tnr_connection *connection, struct tnr_loop *loop,
		     const struct tnr_session_options *options)
{
	struct tnr_port *port = connection->port;

	*uplink = (struct tnr_uplink){ connection, loop, .companion = -1 };
	tnr_pass_init(&uplink->pass, options->server, options->key_file);
	uplink->pass.pid = options->pid;
	uplink->pass.pid_namespace = options->pid_namespace;
	if (options->pid)
		uplink->pass.service = TNR_SERVICE_GPU;
	if (options->pid && port->ops->start_companion)
		uplink->companion = port->ops->start_companion(port);
	begin_stream(uplink);
}

void tnr_uplink_destroy(struct tnr_uplink *uplink)
{
	tnr_link_destroy(&uplink->connection->link);
	tnr_local_close(&uplink->companion, 1);
	tnr_pass_wipe(&uplink->pass);
	tnr_machine_clear(&uplink->machine);
}

static int check_driver(struct tnr_uplink *uplink, const char *version)
{
	const char *known = uplink->machine.driver_version;

	if (*known && strcmp(known, version))
		snprintf(
			uplink->why, sizeof(uplink->why),
			"the GPU host's driver is %s, and the process has the libraries of %s",
			version, known);
	else if (!tnr_abi_find(version))
		snprintf(
			uplink->why, sizeof(uplink->why),
			"the GPU host's driver is %s, and this client knows branches %s; upgrade the client",
			version, tnr_abi_branches());
	else
		return 0;
	return -ENOTSUP;
}

static int dial(struct tnr_uplink *uplink, struct tnr_pass *pass)
{
	struct tnr_link *link = &uplink->connection->link;
	struct tnr_machine machine = { 0 };
	struct tnr_link greeter;
	int error = tnr_holder_dial(&greeter, uplink->loop, pass, &machine,
				    uplink->why);

	if (error)
		return error;
	error = check_driver(uplink, machine.driver_version);
	if (error) {
		tnr_link_destroy(&greeter);
		tnr_machine_clear(&machine);
		return error;
	}
	tnr_link_plug(link, &greeter, 0);
	/* gpud waits long only for a client from which it has heard. */
	tnr_link_ping(link);
	tnr_machine_clear(&uplink->machine);
	uplink->machine = machine;
	return 0;
}

int tnr_uplink_dial(struct tnr_uplink *uplink, const char *server,
		    const char *key_file)
{
	struct tnr_pass pass = uplink->pass;
	int error;

	if (server) {
		snprintf(pass.server, sizeof(pass.server), "%s", server);
		snprintf(pass.key_file, sizeof(pass.key_file), "%s", key_file);
	}
	error = dial(uplink, &pass);
	if (!error) {
		uplink->pass = pass;
		uplink->has_worker = true;
		uplink->cut_at = 0;
		uplink->connection->round_trip = 0;
		tnr_companion_tell(uplink->companion, &pass);
	}
	tnr_pass_wipe(&pass);
	return error;
}

static void beat(struct tnr_uplink *uplink, uint64_t now)
{
	if (now < uplink->beat_at)
		return;
	uplink->beat_at = now + TNR_PING_SECONDS * TNR_SECOND;
	if (tnr_companion_beat(uplink->companion))
		return;
	tnr_log("the process tnr-companion has gone: if this one is stopped or killed, gpud waits for hold-time");
	tnr_local_close(&uplink->companion, 1);
	uplink->companion = -1;
}

/* The last try starts after the time is up, which it may be from a stop. */
static int fail_try(struct tnr_uplink *uplink, uint64_t started, int error)
{
	if (started >=
	    uplink->cut_at + uplink->pass.welcome.hold_seconds * TNR_SECOND)
		return error;
	uplink->try_at = tnr_now() + tnr_dial_pause(uplink->failures++);
	return 0;
}

static int begin_outage(struct tnr_uplink *uplink)
{
	struct tnr_link *link = &uplink->connection->link;
	const uint32_t seconds = uplink->pass.welcome.hold_seconds;
	const int error = link->error;

	snprintf(uplink->why, sizeof(uplink->why), "%s",
		 tnr_link_failure(link));
	if (uplink->pass.service != TNR_SERVICE_GPU || !seconds ||
	    !tnr_link_is_cut(link))
		return error;
	tnr_link_unplug(link);
	/* A connection that has brought nothing has not ended the last outage. */
	if (uplink->cut_at && uplink->cut_position == tnr_link_position(link))
		return fail_try(uplink, tnr_now(), error);
	if (!uplink->connection->failed)
		tnr_log("process %u pauses for up to %u s, since its link to %s is down: %s",
			uplink->pass.pid, seconds, uplink->pass.server,
			uplink->why);
	uplink->cut_position = tnr_link_position(link);
	uplink->cut_at = uplink->try_at = tnr_now();
	uplink->failures = 0;
	return 0;
}

static int try_resume(struct tnr_uplink *uplink)
{
	const uint64_t started = tnr_now();
	int error = tnr_dial_visit(&uplink->connection->link, uplink->loop,
				   &uplink->pass, TNR_VISIT_RESUME,
				   uplink->why);

	if (!error) {
		if (!uplink->connection->failed)
			tnr_log("process %u goes on", uplink->pass.pid);
		tnr_companion_tell(uplink->companion, &uplink->pass);
		uplink->connection->active = true;
		return 0;
	}
	tnr_debug("%s", uplink->why);
	if (error != -EACCES)
		return fail_try(uplink, started, error);
	tnr_uplink_dismissed(uplink);
	return error;
}

int tnr_uplink_tend(struct tnr_uplink *uplink)
{
	struct tnr_connection *connection = uplink->connection;
	struct tnr_link *link = &connection->link;
	int error = link->error ? begin_outage(uplink) : 0;

	if (!error && link->fd < 0 && uplink->has_worker &&
	    tnr_now() >= uplink->try_at) {
		error = try_resume(uplink);
		connection->now = tnr_now();
	}
	if (error)
		return error;
	tnr_link_beat(link, connection->now,
		      TNR_CLIENT_PATIENCE_SECONDS * TNR_SECOND);
	beat(uplink, connection->now);
	tnr_dial_flows_if_due(link, &uplink->pass);
	return 0;
}

uint64_t tnr_uplink_timeout(const struct tnr_uplink *uplink)
{
	if (uplink->connection->link.fd >= 0)
		return TNR_FOREVER;
	/* No ping wakes a parked session, whose port may have an order to stop. */
	if (!uplink->has_worker)
		return TNR_PING_SECONDS * TNR_SECOND;
	return uplink->try_at - tnr_min(uplink->try_at, tnr_now());
}

void tnr_uplink_dismissed(struct tnr_uplink *uplink)
{
	uplink->has_worker = false;
	tnr_companion_dismiss(uplink->companion);
}

/*
 * gpud closes its end once the driver has freed all that the worker had. An
 * outage that lasts is left to the companion.
 */
static void await_close(struct tnr_uplink *uplink)
{
	const uint64_t deadline = tnr_now() + GOODBYE_TIME;
	struct tnr_link *link = &uplink->connection->link;
	struct tnr_reader frame;
	uint32_t type;

	while (tnr_now() < deadline) {
		while ((type = tnr_link_next(link, &frame)))
			if (type == TNR_FRAME_FAREWELL)
				tnr_uplink_dismissed(uplink);
		if (link->error && !uplink->has_worker)
			return;
		if (tnr_uplink_tend(uplink) || link->fd < 0)
			return;
		tnr_link_wait(link, deadline);
	}
}

void tnr_uplink_hang_up(struct tnr_uplink *uplink)
{
	struct tnr_link *link = &uplink->connection->link;

	if (uplink->has_worker && uplink->pass.service == TNR_SERVICE_GPU) {
		tnr_link_send(link, TNR_FRAME_GOODBYE, NULL, 0);
		await_close(uplink);
	}
	uplink->has_worker = false;
	tnr_link_destroy(link);
	begin_stream(uplink);
}
