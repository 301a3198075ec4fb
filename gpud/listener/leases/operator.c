// SPDX-License-Identifier: MIT
/* The operator's socket. Each connection to it carries one request. */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <poll.h>
#include <unistd.h>

struct caller {
	struct tnr_listener *listener;
	struct tnr_op op;
};

static void read_request(struct tnr_op *op, int events tnr_unused)
{
	struct caller *caller = container_of(op, struct caller, op);
	struct tnr_fleet_request request;

	if (tnr_local_receive(op->fd, &request, sizeof(request), NULL, 0,
			      MSG_DONTWAIT) == sizeof(request))
		tnr_leases_serve(caller->listener, NULL, &request, op->fd);
	close(op->fd);
	free(caller);
}

static void answer_door(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_listener *listener =
		container_of(op, struct tnr_listener, leases.door);
	const int socket = tnr_local_accept(op->fd, geteuid(), NULL);
	struct caller *caller;

	tnr_loop_poll(listener->loop, op, op->fd, POLLIN);
	if (socket < 0)
		return;
	caller = tnr_zalloc(sizeof(*caller));
	*caller = (struct caller){ listener, .op.done = read_request };
	tnr_loop_poll(listener->loop, &caller->op, socket, POLLIN);
}

void tnr_operator_start(struct tnr_listener *listener)
{
	/* With the pid, since a predecessor may not have let go of its own yet. */
	tnr_scoped char *name = tnr_format(TNR_FLEET_OPERATOR_PREFIX "%s/%d",
					   listener->address, getpid());
	const int socket = tnr_local_listen(name);

	listener->leases.door.done = answer_door;
	if (socket >= 0)
		tnr_loop_poll(listener->loop, &listener->leases.door, socket,
			      POLLIN);
	else
		tnr_log("'tnr-vgpu host' cannot reach this gpud: %s",
			strerror(-socket));
}

void tnr_operator_stop(struct tnr_listener *listener)
{
	struct tnr_op *door = &listener->leases.door;

	if (!door->pending)
		return;
	tnr_loop_cancel(listener->loop, door);
	close(door->fd);
}
