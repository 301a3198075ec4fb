// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"
#include "lib/io/local.h"
#include "uapi/tnr_host.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define RETRY_US 50000

/* Under the lock. Returns the socket for the answer, or -1. */
static int post(const struct tnr_control *control,
		const struct tnr_broker_request *request)
{
	int pair[2];

	if (control->socket < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -1;
	tnr_local_send(control->socket, request, sizeof(*request), &pair[1], 1);
	close(pair[1]);
	return pair[0];
}

static size_t await(int socket, void *answer, size_t size, int *fds)
{
	ssize_t received;

	if (socket < 0)
		return 0;
	received = tnr_local_receive(socket, answer, size, fds,
				     fds ? TNR_ANSWER_FDS : 0, 0);
	close(socket);
	return received > 0 ? received : 0;
}

static size_t ask_once(struct tnr_control *control,
		       const struct tnr_broker_request *request, void *answer,
		       size_t size, int *fds)
{
	unsigned int listeners;
	int socket;

	pthread_mutex_lock(&control->lock);
	listeners = control->listeners;
	socket = post(control, request);
	pthread_mutex_unlock(&control->lock);

	size = await(socket, answer, size, fds);
	if (!size || request->kind != TNR_BROKER_PAY || !*(uint8_t *)answer)
		return size;

	pthread_mutex_lock(&control->lock);
	if (listeners == control->listeners) {
		control->paid.gpu_bytes += request->cost.gpu_bytes;
		control->paid.pinned_bytes += request->cost.pinned_bytes;
	} else {
		/* The new one's report had gone by then. */
		size = 0;
	}
	pthread_mutex_unlock(&control->lock);
	return size;
}

size_t tnr_control_ask(struct tnr_control *control,
		       const struct tnr_broker_request *request, void *answer,
		       size_t size, int *fds)
{
	const uint64_t deadline = tnr_now() + control->patience;
	size_t received;

	while (!(received = ask_once(control, request, answer, size, fds)) &&
	       tnr_now() < deadline)
		usleep(RETRY_US);
	return received;
}

bool tnr_control_agrees(struct tnr_control *control,
			const struct tnr_broker_request *request)
{
	uint8_t verdict;

	return tnr_control_ask(control, request, &verdict, sizeof(verdict),
			       NULL) &&
	       verdict;
}

static void note_use(struct tnr_control *control, uint32_t minor, bool uses)
{
	pthread_mutex_lock(&control->lock);
	control->uses[minor] = uses;
	pthread_mutex_unlock(&control->lock);
}

/* Noted first, since the next listener may come before the answer. */
bool tnr_control_use(struct tnr_control *control, uint32_t minor)
{
	const struct tnr_broker_request request = { .kind = TNR_BROKER_USE,
						    .minor = minor };
	bool agreed;

	note_use(control, minor, true);
	agreed = tnr_control_agrees(control, &request);
	note_use(control, minor, agreed);
	return agreed;
}

bool tnr_control_spend(struct tnr_control *control, const struct tnr_cost *cost)
{
	const struct tnr_broker_request request = { .kind = TNR_BROKER_PAY,
						    .cost = *cost };
	uint8_t verdict;

	if (ask_once(control, &request, &verdict, sizeof(verdict), NULL))
		return verdict;
	pthread_mutex_lock(&control->lock);
	control->paid.gpu_bytes += cost->gpu_bytes;
	pthread_mutex_unlock(&control->lock);
	return true;
}

void tnr_control_tell(struct tnr_control *control,
		      const struct tnr_broker_request *request)
{
	uint8_t verdict;
	int socket;

	pthread_mutex_lock(&control->lock);
	if (request->kind == TNR_BROKER_REFUND)
		tnr_cost_deduct(&control->paid, &request->cost);
	socket = post(control, request);
	pthread_mutex_unlock(&control->lock);
	/* What this process does next may make another ask. */
	await(socket, &verdict, sizeof(verdict), NULL);
}

/* Returns whether it has kept @fd. */
static bool follow(struct tnr_worker *worker, struct tnr_order *order, int fd)
{
	int *record = &worker->control.fds[TNR_SETUP_RECORD];

	switch (order->kind) {
	case TNR_ORDER_LEND:
		tnr_file_lend(worker, order->file, fd);
		return false;
	case TNR_ORDER_RESUME:
		tnr_hold_offer(&worker->hold, order, fd);
		return true;
	case TNR_ORDER_FLOW:
		tnr_hold_add_flow(&worker->link, order, fd);
		return true;
	case TNR_ORDER_HOLD:
		tnr_hold_extend(worker);
		return false;
	case TNR_ORDER_RECORD:
		close(*record);
		*record = fd;
		return true;
	case TNR_ORDER_NARROW:
		tnr_objects_narrow(worker, &order->policy);
		return false;
	case TNR_ORDER_NEWS:
		tnr_link_send(&worker->link, TNR_FRAME_NEWS, NULL, 0);
		return false;
	default:
		tnr_worker_give_up(worker, order->reason);
	}
}

/* Under the lock. */
static void replace_socket(struct tnr_worker *worker, int socket)
{
	struct tnr_control *control = &worker->control;

	tnr_loop_cancel(worker->loop, &control->poll);
	tnr_local_close(&control->socket, 1);
	control->socket = socket;
	if (socket >= 0)
		tnr_loop_poll(worker->loop, &control->poll, socket, POLLIN);
}

static void read_order(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_worker *worker =
		container_of(op, struct tnr_worker, control.poll);
	struct tnr_control *control = &worker->control;
	struct tnr_order order;
	int fd;
	ssize_t size = tnr_local_receive(control->socket, &order, sizeof(order),
					 &fd, 1, MSG_DONTWAIT);

	if (size > 0 || size == -EAGAIN) {
		tnr_loop_poll(worker->loop, op, control->socket, POLLIN);
		if (size > 0 && !follow(worker, &order, fd))
			tnr_local_close(&fd, 1);
		tnr_key_wipe(&order.protection.psk);
		return;
	}
	/* Its client loses nothing by asking the next listener. */
	if (control->fds[TNR_SETUP_DOOR] < 0)
		_exit(EXIT_FAILURE);
	pthread_mutex_lock(&control->lock);
	replace_socket(worker, -1);
	pthread_mutex_unlock(&control->lock);
}

static void report_to(struct tnr_worker *worker, int socket)
{
	static struct tnr_worker_report report;
	struct tnr_control *control = &worker->control;
	const int fds[] = {
		[TNR_SETUP_COUNTERS] = control->fds[TNR_SETUP_COUNTERS],
		[TNR_SETUP_RECORD] = control->fds[TNR_SETUP_RECORD],
		[TNR_REPORT_CONNECTION] = worker->link.fd,
	};

	pthread_mutex_lock(&worker->clients_lock);
	pthread_mutex_lock(&control->lock);
	report.paid = control->paid;
	memcpy(report.uses, control->uses, sizeof(report.uses));
	report.client_count = tnr_min(worker->clients.count, TNR_MAX_CLIENTS);
	for (uint32_t i = 0; i < report.client_count; i++)
		report.clients[i] = worker->clients.entries[i].key;
	tnr_local_send(socket, &report, sizeof(report), fds, ARRAY_SIZE(fds));
	replace_socket(worker, socket);
	control->listeners++;
	pthread_mutex_unlock(&control->lock);
	pthread_mutex_unlock(&worker->clients_lock);
}

static void answer_door(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_worker *worker =
		container_of(op, struct tnr_worker, control.door_poll);
	int socket = tnr_local_accept(op->fd, worker->control.user, NULL);

	if (socket >= 0)
		report_to(worker, socket);
	tnr_loop_poll(worker->loop, op, op->fd, POLLIN);
}

void tnr_control_init(struct tnr_control *control, int socket)
{
	*control = (struct tnr_control){ .socket = socket,
					 .user = geteuid(),
					 .fds = { -1, -1, -1, -1 },
					 .poll.done = read_order,
					 .door_poll.done = answer_door };
	pthread_mutex_init(&control->lock, NULL);
}

void tnr_control_start(struct tnr_worker *worker)
{
	struct tnr_control *control = &worker->control;

	tnr_loop_poll(worker->loop, &control->poll, control->socket, POLLIN);
	if (control->fds[TNR_SETUP_DOOR] >= 0)
		tnr_loop_poll(worker->loop, &control->door_poll,
			      control->fds[TNR_SETUP_DOOR], POLLIN);
}
