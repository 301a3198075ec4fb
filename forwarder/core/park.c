// SPDX-License-Identifier: MIT
#include "forwarder/core/park.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* For the port to tell of the files that the checkpoint has closed. */
#define CLOSING_TIME (5 * TNR_SECOND)
#define POLL_PERIOD TNR_MS

struct kept_call {
	struct tnr_call *call;
	bool open;
};

struct tnr_parking {
	struct tnr_parts parts;
	struct tnr_connection *connection;
	enum {
		ATTACHED,
		CLOSING,
		GATHERING,
		PARKED
	} state;
	bool has_left;
	uint64_t closing_end;
	/* The count of submissions, and when it was last seen to change. */
	uint64_t submits, busy_at;
	struct tnr_buffer kept_calls;
	struct tnr_park_inventory inventory;

	/* Each is -1 if there is none. */
	int listener, asker;
	pid_t asker_pid;
	/* Waits for an asker, or for its next request. */
	struct tnr_op poll;
	/* The loop may be run from within a dial, so it only notes that one came. */
	bool readable;
};

static void listen_on(struct tnr_parking *parking)
{
	const int fd = parking->asker >= 0 ? parking->asker : parking->listener;

	if (fd >= 0)
		tnr_loop_poll(parking->parts.uplink->loop, &parking->poll, fd,
			      POLLIN);
}

static void answer(struct tnr_parking *parking, int error, const char *why)
{
	const struct tnr_uplink *uplink = parking->parts.uplink;
	const struct tnr_link *link = &parking->connection->link;
	struct tnr_park_answer answer = {
		.version = TNR_PARK_VERSION,
		.error = -error,
		.parked = parking->state == PARKED,
		.awaits_restore =
			parking->has_left &&
			!tnr_calls_inventory(parking->parts.calls)->gpu_count,
		.lacks_memory = tnr_calls_lack_memory(parking->parts.calls),
		.bytes = tnr_link_sent(link) + tnr_link_received(link),
		.idle_ms = tnr_min((tnr_now() - parking->busy_at) / TNR_MS,
				   UINT32_MAX),
		.inventory = parking->inventory,
	};

	snprintf(answer.why, sizeof(answer.why), "%s", error ? why : "");
	memcpy(answer.place.server, uplink->pass.server,
	       sizeof(answer.place.server));
	memcpy(answer.place.key_file, uplink->pass.key_file,
	       sizeof(answer.place.key_file));
	memcpy(answer.driver_version, uplink->machine.driver_version,
	       sizeof(answer.driver_version));
	tnr_local_send(parking->asker, &answer, sizeof(answer), NULL, 0);
	listen_on(parking);
}

/* With an @error they fail instead. */
static void start_kept_calls(struct tnr_parking *parking, int error)
{
	struct tnr_buffer all = parking->kept_calls;
	const struct kept_call *kept = (void *)all.data;
	struct tnr_port *port = parking->connection->port;

	parking->kept_calls = (struct tnr_buffer){ 0 };
	for (size_t i = 0; i < all.size / sizeof(*kept); i++) {
		if (error)
			port->ops->finish(port, kept[i].call, error, NULL, 0);
		else if (kept[i].open)
			tnr_calls_open(parking->parts.calls, kept[i].call);
		else
			tnr_calls_ioctl(parking->parts.calls, kept[i].call);
	}
	tnr_buffer_free(&all);
}

bool tnr_parking_keeps(struct tnr_parking *parking, struct tnr_call *call,
		       bool open)
{
	const struct kept_call kept = { call, open };

	if (parking->state < GATHERING)
		return false;
	/* It is good only until we return. */
	call->head = NULL;
	tnr_buffer_put(&parking->kept_calls, &kept, sizeof(kept));
	parking->connection->active = true;
	return true;
}

static int arrive(struct tnr_parking *parking, const char *server,
		  const char *key_file)
{
	struct tnr_port *port = parking->connection->port;
	int error = tnr_uplink_dial(parking->parts.uplink, server, key_file);

	if (error)
		return error;
	parking->state = ATTACHED;
	parking->busy_at = tnr_now();
	if (port->ops->arrived)
		port->ops->arrived(port);
	start_kept_calls(parking, 0);
	return 0;
}

static bool is_closed(const struct tnr_parts *parts)
{
	return tnr_files_are_closed(parts->files) &&
	       !tnr_calls_are_pending(parts->calls) &&
	       tnr_rm_has_only_pinned(parts->rm);
}

static void go_on_leaving(struct tnr_parking *parking)
{
	const struct tnr_parts *parts = &parking->parts;

	if (parking->state == CLOSING && is_closed(parts)) {
		parking->state = GATHERING;
	} else if (parking->state == CLOSING &&
		   tnr_now() > parking->closing_end) {
		parking->state = ATTACHED;
		answer(parking, -EBUSY,
		       "something other than CUDA and NVML has the GPU open or mapped");
	}
	if (parking->state != GATHERING || !tnr_rm_gather(parts->rm))
		return;

	tnr_uplink_hang_up(parts->uplink);
	tnr_regions_restart(parts->regions);
	tnr_inventory_clear(tnr_calls_inventory(parts->calls));
	parking->state = PARKED;
	parking->has_left = true;
	answer(parking, 0, NULL);
}

static void serve(struct tnr_parking *parking, struct tnr_park_request *request)
{
	const struct tnr_parts *parts = &parking->parts;
	struct tnr_park_place *place = &request->place;
	int error = 0;

	place->server[sizeof(place->server) - 1] = '\0';
	place->key_file[sizeof(place->key_file) - 1] = '\0';
	if (request->verb == TNR_PARK_ARRIVE ||
	    request->verb == TNR_PARK_RESTORED)
		parking->connection->restoring = request->verb ==
						 TNR_PARK_ARRIVE;
	if (request->verb == TNR_PARK_LEAVE && parking->state == ATTACHED) {
		parking->state = CLOSING;
		parking->closing_end = tnr_now() + CLOSING_TIME;
		return;
	}
	if (request->verb == TNR_PARK_COUNT &&
	    tnr_calls_inventory(parts->calls)->gpu_count &&
	    !tnr_files_are_closed(parts->files))
		tnr_inventory_count(tnr_calls_inventory(parts->calls),
				    parts->rm, &parking->inventory);
	else if (request->verb == TNR_PARK_ARRIVE && parking->state == PARKED)
		error = arrive(parking, place->server, place->key_file);
	else if (request->verb == TNR_PARK_ADMIT)
		prctl(PR_SET_PTRACER, parking->asker_pid);
	answer(parking, error, parts->uplink->why);
}

static void read_request(struct tnr_parking *parking)
{
	struct tnr_park_request request = { 0 };

	if (parking->asker < 0) {
		parking->asker = tnr_local_accept(parking->listener, geteuid(),
						  &parking->asker_pid);
	} else if (tnr_local_receive(parking->asker, &request, sizeof(request),
				     NULL, 0, MSG_DONTWAIT) <= 0) {
		close(parking->asker);
		parking->asker = -1;
	} else {
		if (request.version != TNR_PARK_VERSION)
			request.verb = TNR_PARK_LOOK;
		serve(parking, &request);
		return;
	}
	listen_on(parking);
}

uint64_t tnr_parking_poll(struct tnr_parking *parking)
{
	if (parking->submits != parking->connection->stats.submits) {
		parking->submits = parking->connection->stats.submits;
		parking->busy_at = parking->connection->now;
	}
	if (parking->readable) {
		parking->readable = false;
		read_request(parking);
	}
	if (parking->state == CLOSING || parking->state == GATHERING)
		go_on_leaving(parking);
	/* Somebody else has begun the restore, or NVML wants the GPU. */
	if (parking->state == PARKED && parking->kept_calls.size &&
	    arrive(parking, NULL, NULL)) {
		tnr_log("%s", parking->parts.uplink->why);
		start_kept_calls(parking, -ENXIO);
	}
	return parking->readable || parking->state == CLOSING ||
			       parking->state == GATHERING ?
		       POLL_PERIOD :
		       TNR_FOREVER;
}

static void note_readable(struct tnr_op *op, int events tnr_unused)
{
	container_of(op, struct tnr_parking, poll)->readable = true;
}

struct tnr_parking *tnr_parking_create(const struct tnr_parts *parts)
{
	const struct tnr_pass *pass = &parts->uplink->pass;
	tnr_scoped char *name =
		tnr_format(TNR_PARK_NAME, pass->pid_namespace, pass->pid);
	struct tnr_parking *parking = tnr_zalloc(sizeof(*parking));

	parking->parts = *parts;
	parking->connection = parts->uplink->connection;
	parking->listener = pass->pid ? tnr_local_listen(name) : -1;
	parking->busy_at = tnr_now();
	parking->asker = -1;
	parking->poll.done = note_readable;
	listen_on(parking);
	return parking;
}

void tnr_parking_destroy(struct tnr_parking *parking)
{
	start_kept_calls(parking, -EIO);
	tnr_loop_cancel(parking->parts.uplink->loop, &parking->poll);
	tnr_local_close(&parking->asker, 1);
	tnr_local_close(&parking->listener, 1);
	free(parking);
}
