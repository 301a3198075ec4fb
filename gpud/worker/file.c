// SPDX-License-Identifier: MIT
/* The driver's files that a worker has open, and their events. */
#include "gpud/driver/driver.h"
#include "gpud/worker/checks/sharing.h"
#include "gpud/worker/worker.h"
#include "lib/io/local.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

/* A file that stays readable for this many polls has events with data. */
#define STUBBORN_POLLS 4
#define REPOLL_PERIOD (10 * TNR_MS)

/* What comes with a file that is lent. */
struct loan {
	uint32_t node, sharing;
};

static void run_open(struct tnr_job *job)
{
	struct tnr_request *request =
		container_of(job, struct tnr_request, job);

	request->fd = tnr_driver_open(request->open.node);
	if (request->fd < 0)
		request->error = request->fd;
}

static void run_borrow(struct tnr_job *job)
{
	struct tnr_request *request =
		container_of(job, struct tnr_request, job);
	struct tnr_broker_request borrow = { .kind = TNR_BROKER_BORROW,
					     .ticket = request->open.ticket };
	int fds[TNR_ANSWER_FDS] = { -1, -1 };
	struct loan loan;

	/* The node decides which tables apply, so the lender must vouch. */
	if (tnr_control_ask(&request->worker->control, &borrow, &loan,
			    sizeof(loan), fds) == sizeof(loan) &&
	    fds[0] >= 0 && loan.node == request->open.node) {
		request->fd = fds[0];
		request->board = fds[1];
		request->sharing = loan.sharing;
		return;
	}
	if (fds[0] >= 0)
		tnr_driver_close(fds[0]);
	tnr_local_close(&fds[1], 1);
	request->error = -EIO;
}

int tnr_file_open(struct tnr_worker *worker, uint32_t type,
		  struct tnr_reader *frame)
{
	const struct tnr_wire_open *open =
		tnr_reader_get(frame, struct tnr_wire_open);
	struct tnr_request *request;

	if (!open || !open->file)
		return -EPROTO;
	request = tnr_request_new(worker, type, open->tag);
	if (!request)
		return -EPROTO;
	request->open = *open;
	request->open.node = tnr_policy_real_node(&worker->policy, open->node);
	request->job.run = type == TNR_FRAME_OPEN ? run_open : run_borrow;

	if (!tnr_machine_has_node(&worker->machine, request->open.node) ||
	    tnr_policy_denies(&worker->policy, request->open.node))
		request->error = -ENODEV;
	else if (worker->files.count >= TNR_MAX_FILES)
		request->error = -EMFILE;

	if (request->error)
		tnr_pool_finish(&worker->pool, &request->job);
	else
		tnr_pool_run(&worker->pool, &request->job);
	return 0;
}

static void poll_fired(struct tnr_op *op, int events)
{
	struct tnr_device_file *file =
		container_of(op, struct tnr_device_file, poll);
	struct tnr_worker *worker = file->worker;
	int polls = 0;

	if (events < 0 || events & (POLLHUP | POLLERR))
		tnr_worker_give_up(worker, "the driver has lost the GPU");

	/* Events without data merge, and each is gone once a poll saw it. */
	while (polls < STUBBORN_POLLS && tnr_driver_poll(file->fd))
		polls++;
	file->fired = worker->events_fired = true;

	if (polls < STUBBORN_POLLS)
		tnr_file_watch_events(file);
	else
		worker->repoll_at = tnr_now() + REPOLL_PERIOD;
}

void tnr_file_opened(struct tnr_request *request)
{
	struct tnr_worker *worker = request->worker;
	const bool borrowed = request->type == TNR_FRAME_BORROW;
	const bool joint = borrowed && request->board >= 0 &&
			   tnr_joint_borrow(worker, request->board);
	struct tnr_device_file *file;

	if (tnr_map_get(&worker->files, request->open.file)) {
		tnr_driver_close(request->fd);
		request->error = -EEXIST;
		return;
	}
	file = tnr_zalloc(sizeof(*file));
	*file = (struct tnr_device_file){ .worker = worker,
					  .id = request->open.file,
					  .node = request->open.node,
					  .fd = request->fd,
					  .references = 1,
					  .poll.done = poll_fired };
	file->joint = joint;
	file->mapped_elsewhere = !joint &&
				 request->sharing & TNR_SHARING_MAPPED;
	/* A third process could have it only with the lender's board too. */
	if (joint)
		tnr_sharing_mark(&file->sharing,
				 TNR_SHARING_MAPPED | TNR_SHARING_PLAIN);
	else if (borrowed)
		tnr_sharing_mark(&file->sharing, TNR_SHARING_LENT);
	tnr_map_put(&worker->files, file->id, file);
}

struct tnr_device_file *tnr_file_get(struct tnr_worker *worker, uint32_t id)
{
	struct tnr_device_file *file = tnr_map_get(&worker->files, id);

	if (file)
		file->references++;
	return file;
}

/* Closing is no job, since the calls that follow must find it done. */
void tnr_file_put(struct tnr_device_file *file)
{
	if (--file->references)
		return;
	tnr_loop_cancel(file->worker->loop, &file->poll);
	if (!tnr_objects_forget_file(file))
		return;
	tnr_client_forget_file(file);
	tnr_driver_close(file->fd);
	tnr_sharing_put(file->sharing);
	free(file);
}

int tnr_file_close(struct tnr_worker *worker, struct tnr_reader *frame)
{
	const struct tnr_wire_id *id =
		tnr_reader_get(frame, struct tnr_wire_id);
	struct tnr_device_file *file;

	if (!id)
		return -EPROTO;
	file = tnr_map_remove(&worker->files, id->id);
	if (file)
		tnr_file_put(file);
	return 0;
}

void tnr_file_lend(struct tnr_worker *worker, uint32_t id, int answer)
{
	struct tnr_device_file *file = tnr_map_get(&worker->files, id);
	int fds[TNR_ANSWER_FDS] = { -1, -1 };
	struct loan loan;

	if (!file) {
		tnr_local_send(answer, "", 1, NULL, 0);
		return;
	}
	fds[0] = file->fd;
	if (tnr_sharing_state(&file->sharing) & TNR_SHARING_JOINT &&
	    tnr_sharing_mark(&file->sharing,
			     TNR_SHARING_MAPPED | TNR_SHARING_ON_BOARD))
		fds[1] = tnr_joint_lend(worker);
	/* If it is mapped, a borrower without the board imports nothing. */
	tnr_sharing_mark(&file->sharing, TNR_SHARING_LENT);
	loan = (struct loan){ file->node, tnr_sharing_state(&file->sharing) };
	tnr_local_send(answer, &loan, sizeof(loan), fds, ARRAY_SIZE(fds));
}

void tnr_file_watch_events(struct tnr_device_file *file)
{
	if (file->has_events && !file->poll.pending)
		tnr_loop_poll(file->worker->loop, &file->poll, file->fd,
			      POLLIN);
}

void tnr_file_send_events(struct tnr_worker *worker)
{
	if (!worker->events_fired)
		return;
	worker->events_fired = false;

	for (size_t i = 0; i < worker->files.count; i++) {
		struct tnr_device_file *file = worker->files.entries[i].value;
		struct tnr_wire_id event = { .id = file->id };

		if (file->fired)
			tnr_link_send(&worker->link, TNR_FRAME_EVENT, &event,
				      sizeof(event));
		file->fired = false;
	}
}

void tnr_file_repoll(struct tnr_worker *worker)
{
	if (!worker->repoll_at || worker->now < worker->repoll_at)
		return;
	worker->repoll_at = 0;
	for (size_t i = 0; i < worker->files.count; i++)
		tnr_file_watch_events(worker->files.entries[i].value);
}
