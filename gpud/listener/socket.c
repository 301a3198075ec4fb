// SPDX-License-Identifier: MIT
/*
 * The listening socket passes from one gpud to the next, so that a client which
 * comes in between waits, and is not refused. systemd keeps it over a restart;
 * and a gpud that is draining gives it to a new one, and leaves.
 */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/io/local.h"
#include "lib/io/metrics.h"
#include "lib/io/notify.h"

#include <poll.h>
#include <unistd.h>

#define SUCCESSION_NAME "tnr-gpud/%s/succession"
#define SUCCESSION_TIME_MS 5000

static int inherit(const char *address)
{
	char bound[TNR_ENDPOINT_SIZE];
	int socket = tnr_notify_take_kept();

	if (socket < 0)
		return -1;
	tnr_net_format_local(socket, bound);
	if (!strcmp(bound, address))
		return socket;
	close(socket);
	tnr_notify_keep(-1);
	return -1;
}

static int succeed(const char *address)
{
	tnr_scoped char *name = tnr_format(SUCCESSION_NAME, address);
	struct pollfd old = { tnr_local_connect(name, geteuid(), NULL),
			      .events = POLLIN };
	int socket = -1;

	if (old.fd < 0)
		return -1;
	if (poll(&old, 1, SUCCESSION_TIME_MS) > 0)
		tnr_local_receive(old.fd, &(char){ 0 }, 1, &socket, 1, 0);
	close(old.fd);
	return socket;
}

int tnr_socket_obtain(const char *text, bool loopback_only)
{
	struct sockaddr_storage address;
	char wanted[TNR_ENDPOINT_SIZE];
	int socket;

	if (tnr_net_choose(text, loopback_only, &address))
		return -1;
	tnr_net_format(&address, wanted);
	socket = inherit(wanted);
	if (socket >= 0)
		return socket;
	socket = succeed(wanted);
	if (socket < 0)
		socket = tnr_net_listen_on(&address, text);
	if (socket >= 0)
		tnr_notify_keep(socket);
	return socket;
}

static void give_way(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, successor);
	int successor = tnr_local_accept(op->fd, geteuid(), NULL);

	if (successor >= 0 && !listener->stopping) {
		/* The successor wants that address too. */
		if (listener->metrics)
			tnr_metrics_destroy(listener->metrics);
		listener->metrics = NULL;
		listener->leaving =
			!tnr_local_send(successor, "", 1, &listener->socket, 1);
	}
	tnr_local_close(&successor, 1);
	tnr_loop_poll(listener->loop, op, op->fd, POLLIN);
}

void tnr_socket_await_successor(struct tnr_listener *listener)
{
	tnr_scoped char *name = tnr_format(SUCCESSION_NAME, listener->address);
	int socket = tnr_local_listen(name);

	listener->successor.done = give_way;
	if (socket >= 0)
		tnr_loop_poll(listener->loop, &listener->successor, socket,
			      POLLIN);
	else
		tnr_log("no new gpud can take over during this drain: %s",
			strerror(-socket));
}
