// SPDX-License-Identifier: MIT
#include "gpud/worker.h"
#include "gpud/driver.h"
#include "lib/log.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_SETUP_SIZE (256UL << 10)

static void __attribute__((noreturn))
give_up(struct tnr_worker *worker, const char *reason)
{
	tnr_log("%s", reason);
	tnr_link_send(&worker->link, TNR_FRAME_FAREWELL, reason,
		      strlen(reason));
	tnr_link_drain(&worker->link, tnr_now() + TNR_SECOND);
	_exit(EXIT_FAILURE);
}

static int handle_frame(struct tnr_worker *worker, uint32_t type,
			struct tnr_reader *frame)
{
	if (type != TNR_FRAME_WRITE && type != TNR_FRAME_SUBMIT)
		tnr_apply_held_submit(worker);
	if (worker->batch_open && type != TNR_FRAME_PATCH &&
	    type != TNR_FRAME_COMMIT)
		return -EPROTO;
	/* Only a further fetch can share the batch that answers one. */
	if (worker->fresh_pages && (type != TNR_FRAME_FETCH ||
				    worker->fresh_pages >= TNR_MAX_FRAME_PAGES))
		tnr_publish(worker);

	switch (type) {
	case TNR_FRAME_PING:
		return 0;
	case TNR_FRAME_PATCH:
		return tnr_apply_patch(worker, frame);
	case TNR_FRAME_COMMIT:
		return tnr_apply_commit(worker, frame);
	case TNR_FRAME_OPEN:
	case TNR_FRAME_BORROW:
		return tnr_file_open(worker, type, frame);
	case TNR_FRAME_CLOSE:
		return tnr_file_close(worker, frame);
	case TNR_FRAME_IOCTL:
		return tnr_request_ioctl(worker, frame);
	case TNR_FRAME_REGION:
		return tnr_real_region_create(worker, frame);
	case TNR_FRAME_REGION_END:
		return tnr_real_region_end(worker, frame);
	case TNR_FRAME_FETCH:
		return tnr_lease_fetch(worker, frame);
	case TNR_FRAME_FORGET:
		return tnr_lease_forget(worker, frame);
	case TNR_FRAME_WRITE:
		return tnr_apply_write(worker, frame);
	case TNR_FRAME_SUBMIT:
		return tnr_apply_submit(worker, frame);
	case TNR_FRAME_PEEK:
		return tnr_apply_peek(worker, frame);
	default:
		return -EPROTO;
	}
}

/*
 * The client always reads, so not reading from it is how the worker keeps its
 * own queue short, and cannot deadlock.
 */
static bool handle_frames(struct tnr_worker *worker)
{
	struct tnr_reader frame;
	bool active = false;
	char reason[80];
	uint32_t type;

	while (!tnr_link_congested(&worker->link) &&
	       (type = tnr_link_next(&worker->link, &frame))) {
		if (handle_frame(worker, type, &frame)) {
			snprintf(
				reason, sizeof(reason),
				"a frame of type %#x breaks the protocol, or a limit",
				type);
			give_up(worker, reason);
		}
		active |= type != TNR_FRAME_PING && type != TNR_FRAME_PEEK;
	}
	tnr_apply_held_submit(worker);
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

	tnr_publish(worker);
	while ((job = STAILQ_FIRST(&jobs))) {
		STAILQ_REMOVE_HEAD(&jobs, entry);
		tnr_request_finish(container_of(job, struct tnr_request, job));
	}
	tnr_file_send_events(worker);
	return true;
}

static void run_one_turn(struct tnr_worker *worker)
{
	uint64_t timeout;
	bool active;

	worker->now = tnr_now();
	active = handle_frames(worker);
	if (!worker->batch_open) {
		active |= report(worker);
		active |= tnr_publish_poll(worker);
	}
	tnr_file_repoll(worker);
	tnr_link_beat(&worker->link, worker->now,
		      TNR_SERVER_PATIENCE_SECONDS * TNR_SECOND);
	tnr_link_flush(&worker->link);

	if (active)
		worker->pace.active_at = worker->now = tnr_now();
	timeout = tnr_pace_timeout(&worker->pace, worker->now,
				   tnr_mirror_count(&worker->mirror) ||
					   worker->repoll_at);
	if (!tnr_loop_run(worker->loop, timeout) && !timeout)
		tnr_pace_relax(&worker->pace);
}

static void read_control(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_worker *worker =
		container_of(op, struct tnr_worker, control_poll);
	struct tnr_broker_request request;
	ssize_t size;
	int answer;

	size = tnr_broker_receive(worker->control, &request, sizeof(request),
				  &answer, MSG_DONTWAIT);
	/* The listener is gone, and with it all say over this worker. */
	if (size <= 0 && size != -EAGAIN)
		_exit(EXIT_FAILURE);
	if (answer >= 0) {
		tnr_file_lend(worker, request.passport.file, answer);
		close(answer);
	}
	tnr_loop_poll(worker->loop, op, worker->control, POLLIN);
}

static void set_up(struct tnr_worker *worker)
{
	uint8_t *message = tnr_zalloc(MAX_SETUP_SIZE);
	ssize_t size = tnr_broker_receive(worker->control, message,
					  MAX_SETUP_SIZE, NULL, 0);
	struct tnr_reader in = { message, size > 0 ? size : 0 };
	const struct tnr_worker_setup *setup =
		tnr_reader_get(&in, struct tnr_worker_setup);
	char name[160];

	if (!setup || tnr_machine_decode(&worker->machine, &in))
		give_up(worker, "the worker got no settings from the listener");
	snprintf(name, sizeof(name), "tnr-gpud: %s", setup->name);
	tnr_log_init(name);

	worker->abi = tnr_abi_find(worker->machine.driver_version);
	if (!worker->abi || tnr_driver_start() ||
	    tnr_pool_init(&worker->pool, worker->loop))
		give_up(worker, "the worker cannot start");

	tnr_link_begin(&worker->link, TNR_FRAME_WELCOME, &setup->welcome,
		       sizeof(setup->welcome));
	tnr_machine_encode(&worker->machine, &worker->link.out);
	tnr_link_end(&worker->link);
	free(message);
}

void tnr_worker_main(int socket, int control)
{
	static struct tnr_worker worker = {
		.clients_lock = PTHREAD_MUTEX_INITIALIZER,
		.control_poll.done = read_control,
		.next_expiry = TNR_FOREVER,
	};

	prctl(PR_SET_NAME, "tnr-worker");
	prctl(PR_SET_TIMERSLACK, 5 * TNR_US);
	worker.loop = tnr_loop_create();
	if (!worker.loop)
		_exit(EXIT_FAILURE);
	worker.control = control;
	tnr_link_init(&worker.link, worker.loop, socket);
	tnr_mirror_init(&worker.mirror);
	tnr_pace_init(&worker.pace);
	set_up(&worker);
	tnr_loop_poll(worker.loop, &worker.control_poll, control, POLLIN);

	while (!worker.link.error)
		run_one_turn(&worker);

	if (worker.link.error != -ESHUTDOWN &&
	    worker.link.error != -ECONNRESET && worker.link.error != -EPIPE)
		tnr_log("the link is lost: %s", tnr_link_failure(&worker.link));
	/* The driver frees everything as the files close. */
	_exit(EXIT_SUCCESS);
}
