// SPDX-License-Identifier: MIT
#include "gpud/counters.h"
#include "gpud/notes.h"
#include "gpud/worker/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* The GPU runs, unless the CPU's writes have yet to land or are being made. */
static void run_channels(struct tnr_worker *worker)
{
	if (tnr_joint_lets_run(worker) && !worker->batch_open &&
	    !worker->held.frame_count && !worker->turn.held)
		tnr_channels_run(worker);
}

/* What must have happened before a frame of @type is taken. */
static int prepare_for(struct tnr_worker *worker, uint32_t type)
{
	switch (type) {
	case TNR_FRAME_PATCH:
	case TNR_FRAME_FLAGLESS_PATCH:
	case TNR_FRAME_COMMIT:
		run_channels(worker);
		return 0;
	case TNR_FRAME_WRITE:
	case TNR_FRAME_REWRITE:
	case TNR_FRAME_SUBMIT:
		/* One doorbell will do for several of these. */
		break;
	case TNR_FRAME_LANDED:
	case TNR_FRAME_PEEK:
	case TNR_FRAME_READ:
	case TNR_FRAME_FETCH:
	case TNR_FRAME_FORGET:
		run_channels(worker);
		break;
	default:
		tnr_receive_held(worker);
		run_channels(worker);
	}
	return worker->batch_open ? -EPROTO : 0;
}

static int handle_frame(struct tnr_worker *worker, uint32_t type,
			struct tnr_reader *frame)
{
	/* Only a further fetch can share the batch that answers one. */
	if (worker->fresh_pages &&
	    (type != TNR_FRAME_FETCH ||
	     worker->fresh_pages >= TNR_MAX_FRAME_PAGES)) {
		tnr_send_changes_back(worker);
		tnr_link_push(&worker->link);
	}
	if (prepare_for(worker, type))
		return -EPROTO;

	switch (type) {
	case TNR_FRAME_GOODBYE:
		tnr_joint_leave(&worker->joint);
		tnr_worker_give_up(worker, "");
	case TNR_FRAME_LANDED:
		return worker->unconfirmed-- ? 0 : -EPROTO;
	case TNR_FRAME_PATCH:
	case TNR_FRAME_FLAGLESS_PATCH:
		return tnr_receive_patch(worker, type, frame);
	case TNR_FRAME_COMMIT:
		return tnr_receive_commit(worker, frame);
	case TNR_FRAME_OPEN:
	case TNR_FRAME_BORROW:
		return tnr_file_open(worker, type, frame);
	case TNR_FRAME_CLOSE:
		return tnr_file_close(worker, frame);
	case TNR_FRAME_IOCTL:
		return tnr_request_ioctl(worker, type, frame) ? 0 : -EPROTO;
	case TNR_FRAME_LEAD:
	case TNR_FRAME_AHEAD:
	case TNR_FRAME_RETRACT:
		return tnr_ahead_receive(worker, type, frame);
	case TNR_FRAME_POST:
	case TNR_FRAME_PROTECT:
		return tnr_request_post(worker, type, frame);
	case TNR_FRAME_NOTES:
		return tnr_notes_set(*frame) ? 0 : -EPROTO;
	case TNR_FRAME_REGION:
		return tnr_real_region_create(worker, frame);
	case TNR_FRAME_REGION_END:
		return tnr_real_region_end(worker, frame);
	case TNR_FRAME_FETCH:
		return tnr_lease_fetch(worker, frame);
	case TNR_FRAME_KEEP:
		return tnr_lease_keep(worker, frame);
	case TNR_FRAME_FORGET:
	case TNR_FRAME_UNKEEP:
		return tnr_lease_forget(worker, type, frame);
	case TNR_FRAME_WRITE:
	case TNR_FRAME_REWRITE:
		return tnr_receive_write(worker, type, frame);
	case TNR_FRAME_SUBMIT:
		tnr_lease_clothe(worker);
		return tnr_channels_submit(worker, frame);
	case TNR_FRAME_READ:
		return tnr_receive_read(worker, frame);
	case TNR_FRAME_PEEK:
		return tnr_receive_peek(worker, frame);
	case TNR_FRAME_TURN:
		return tnr_cpu_turn_ask(worker);
	case TNR_FRAME_TURN_END:
		return tnr_cpu_turn_end(worker);
	case TNR_FRAME_JOINT_ASK:
	case TNR_FRAME_JOINT_END:
		return tnr_joint_receive(worker, type);
	default:
		return -EPROTO;
	}
}

/*
 * The client always reads, so not reading from it is how the worker keeps its
 * own queue short, and cannot deadlock. It also keeps the link busy: what waits
 * to be sent would otherwise wait until the next large batch is made.
 */
static bool takes_frames(const struct tnr_worker *worker)
{
	return worker->link.out.size < TNR_BULK_SIZE &&
	       !tnr_ahead_is_retracting(&worker->ahead);
}

static bool handle_frames(struct tnr_worker *worker)
{
	struct tnr_reader frame;
	bool active = false;
	char reason[80];
	uint32_t type;

	while (takes_frames(worker) &&
	       (type = tnr_link_next(&worker->link, &frame))) {
		if (handle_frame(worker, type, &frame)) {
			snprintf(
				reason, sizeof(reason),
				"a frame of type %#x breaks the protocol, or a limit",
				type);
			tnr_worker_give_up(worker, reason);
		}
		active |= type != TNR_FRAME_PEEK;
	}
	return active;
}

/* Whatever the GPU wrote before a reply or an event goes ahead of it. */
static bool report(struct tnr_worker *worker)
{
	struct tnr_job *job;
	struct tnr_jobs jobs;

	if (!tnr_pool_collect(&worker->pool, &jobs) && !worker->events_fired &&
	    !worker->fresh_pages)
		return false;

	tnr_send_changes_back(worker);
	while ((job = STAILQ_FIRST(&jobs))) {
		STAILQ_REMOVE_HEAD(&jobs, entry);
		tnr_request_finish(container_of(job, struct tnr_request, job));
	}
	tnr_ahead_go_on(worker);
	tnr_file_send_events(worker);
	/* The first pages of a mapping go with its reply. */
	if (worker->fresh_pages)
		tnr_send_changes_back(worker);
	return true;
}

static void sleep_for(struct tnr_worker *worker, uint64_t timeout)
{
	struct tnr_link *link = &worker->link;

	tnr_link_flush(link);
	if (!link->error && !worker->hold.offered &&
	    !(takes_frames(worker) && tnr_link_has_frame(link)))
		tnr_loop_run(worker->loop, timeout);
}

static void run_one_turn(struct tnr_worker *worker)
{
	bool active, polling = false;
	uint64_t timeout;

	worker->now = tnr_now();
	active = handle_frames(worker);
	if (worker->batch_open) {
		/* The rest of the batch may be long in coming. */
		tnr_joint_lets_run(worker);
	} else {
		tnr_receive_held_if_due(worker);
		run_channels(worker);
		active |= tnr_joint_grant(worker);
		active |= tnr_cpu_turn_grant(worker);
		active |= report(worker);
		active |= tnr_send_back_poll(worker);
		/* A snapshot may have paused them. */
		run_channels(worker);
		polling = tnr_send_idle(worker) || worker->held.frame_count ||
			  worker->turn.asked;
	}
	polling |= tnr_joint_needs_polling(&worker->joint);
	if (worker->now >= worker->clock_at)
		tnr_send_clocks(worker);
	tnr_file_repoll(worker);
	tnr_link_beat(&worker->link, worker->now,
		      TNR_SERVER_PATIENCE_SECONDS * TNR_SECOND);
	tnr_link_push(&worker->link);
	tnr_count_flows(worker->link.flow_traffic.sent,
			worker->link.flow_traffic.received);

	if (active) {
		tnr_pace_earn_spin(&worker->pace, worker->now);
		worker->pace.active_at = worker->now = tnr_now();
	}
	timeout = tnr_pace_timeout(
		&worker->pace, worker->now,
		polling || tnr_watch_set_count(&worker->watched) ||
			worker->repoll_at);
	/* Only another process, or the driver, could write something now. */
	if (timeout && timeout < TNR_LONGEST_NAP && !polling &&
	    !tnr_channels_are_running(worker))
		timeout =
			tnr_min(TNR_IDLE_NAP_FACTOR * timeout, TNR_LONGEST_NAP);
	if (timeout)
		sleep_for(worker, timeout);
	else if (!tnr_loop_run(worker->loop, 0) &&
		 !tnr_link_poll(&worker->link))
		tnr_pace_relax(&worker->pace);
}

void tnr_worker_serve(struct tnr_worker *worker)
{
	const struct tnr_reader notes = tnr_notes_get();

	if (tnr_pool_init(&worker->pool, worker->loop))
		tnr_worker_give_up(worker, "the worker cannot start");
	pthread_mutex_init(&worker->clients_lock, NULL);
	tnr_watch_set_init(&worker->watched);
	tnr_pace_init(&worker->pace);
	tnr_link_number(&worker->link);
	tnr_control_start(worker);
	if (notes.left)
		tnr_link_send(&worker->link, TNR_FRAME_NOTES, notes.next,
			      notes.left);

	while (tnr_hold_tend(worker))
		run_one_turn(worker);
}
