// SPDX-License-Identifier: MIT
/*
 * libnl builds, sends and parses the messages. The loop receives them, so that
 * a session that spins makes no system call to learn that there are none.
 */
#include <errno.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/family.h>
#include <netlink/genl/genl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "forwarder/module/socket.h"
#include "lib/base/log.h"

#define CREDITS 64
#define MAX_ERRNO 4095

/* Twice what the credits can fill, for the kernel's overhead and for errors. */
#define RECEIVE_BUFFER (2 * CREDITS * TNR_NL_MAX_MESSAGE)

/* More than the longest command takes without its DATA. */
#define COMMAND_ROOM 256

static int configure(struct tnr_socket *socket)
{
	const int fd = nl_socket_get_fd(socket->netlink);
	const int receive = RECEIVE_BUFFER, send = 2 * TNR_NL_MAX_MESSAGE;
	const int on = 1;

	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &receive, sizeof(int)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &send, sizeof(int)) ||
	    setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(int)))
		return -errno;

	socket->family = genl_ctrl_resolve(socket->netlink, TNR_NL_FAMILY);
	if (socket->family < 0)
		return -ENODEV;
	nl_socket_disable_auto_ack(socket->netlink);
	return 0;
}

int tnr_socket_open(struct tnr_socket *socket, int control)
{
	int error;

	socket->control = control;
	socket->loop = NULL;
	socket->netlink = nl_socket_alloc();
	if (!socket->netlink)
		return -ENOMEM;

	errno = EIO;
	error = genl_connect(socket->netlink) ? -errno : configure(socket);
	if (error)
		nl_socket_free(socket->netlink);
	return error;
}

void tnr_socket_close(struct tnr_socket *socket)
{
	tnr_socket_stop_listening(socket);
	nl_socket_free(socket->netlink);
}

unsigned int tnr_socket_module_version(struct tnr_socket *socket)
{
	struct genl_family *family;
	struct nl_cache *families;
	unsigned int version = 0;

	if (genl_ctrl_alloc_cache(socket->netlink, &families))
		return 0;
	family = genl_ctrl_search(families, socket->family);
	if (family) {
		version = genl_family_get_version(family);
		genl_family_put(family);
	}
	nl_cache_free(families);
	return version;
}

struct nl_msg *tnr_socket_command(struct tnr_socket *socket,
				  enum tnr_nl_type type, size_t data_size)
{
	struct nl_msg *command = nlmsg_alloc_size(COMMAND_ROOM + data_size);

	/* Like tnr_zalloc(). The module then fails every session. */
	if (!command) {
		tnr_log("out of memory");
		abort();
	}
	genlmsg_put(command, NL_AUTO_PORT, NL_AUTO_SEQ, socket->family, 0, 0,
		    type, TNR_NL_VERSION);
	nla_put_u32(command, TNR_NL_A_CONTROL, socket->control);
	return command;
}

int tnr_socket_send(struct tnr_socket *socket, struct nl_msg *command)
{
	/* libnl's own error numbers say less than the one that it leaves. */
	int error = nl_send_auto(socket->netlink, command) < 0 ? -errno : 0;

	nlmsg_free(command);
	return error;
}

/* Returns the error that @size bytes of buffer are or report, else 0. */
static int received_error(struct tnr_socket *socket, int size)
{
	const struct nlmsghdr *header = (struct nlmsghdr *)socket->buffer;
	int error;

	if (size < 0)
		return size;
	if (!nlmsg_ok(header, size))
		return -EBADMSG;
	if (header->nlmsg_type != NLMSG_ERROR)
		return 0;
	error = ((const struct nlmsgerr *)nlmsg_data(header))->error;
	return error <= 0 && error >= -MAX_ERRNO ? error : -EBADMSG;
}

int tnr_socket_call(struct tnr_socket *socket, struct nl_msg *command)
{
	ssize_t size;
	int error;

	nlmsg_hdr(command)->nlmsg_flags |= NLM_F_ACK;
	error = tnr_socket_send(socket, command);
	if (error)
		return error;

	size = recv(nl_socket_get_fd(socket->netlink), socket->buffer,
		    sizeof(socket->buffer), MSG_DONTWAIT);
	return received_error(socket, size < 0 ? -errno : size);
}

static int grant(struct tnr_socket *socket, unsigned int credits)
{
	struct nl_msg *command =
		tnr_socket_command(socket, TNR_NL_CMD_CREDIT, 0);

	socket->spent_credits = 0;
	nla_put_u32(command, TNR_NL_A_COUNT, credits);
	return tnr_socket_send(socket, command);
}

static void receive_next(struct tnr_socket *socket)
{
	tnr_loop_recv(socket->loop, &socket->receive,
		      nl_socket_get_fd(socket->netlink), socket->buffer,
		      sizeof(socket->buffer));
}

/* Only the kernel, or a process with CAP_NET_ADMIN, can send to this socket. */
static void received(struct tnr_op *op, int size)
{
	struct tnr_socket *socket =
		container_of(op, struct tnr_socket, receive);
	struct nlmsghdr *header = (struct nlmsghdr *)socket->buffer;
	struct nlattr *attributes[TNR_NL_A_MAX + 1];
	int error = received_error(socket, size);

	if (!error && genlmsg_parse(header, 0, attributes, TNR_NL_A_MAX, NULL))
		error = -EBADMSG;
	if (!error && ++socket->spent_credits == CREDITS / 2)
		error = grant(socket, socket->spent_credits);

	if (error)
		socket->handlers->broken(socket, error);
	else if (socket->handlers->message(socket, genlmsg_hdr(header)->cmd,
					   attributes))
		receive_next(socket);
}

int tnr_socket_listen(struct tnr_socket *socket, struct tnr_loop *loop,
		      const struct tnr_socket_handlers *handlers)
{
	socket->loop = loop;
	socket->handlers = handlers;
	socket->receive = (struct tnr_op){ .done = received };
	receive_next(socket);
	return grant(socket, CREDITS);
}

void tnr_socket_stop_listening(struct tnr_socket *socket)
{
	if (socket->loop && socket->receive.pending)
		tnr_loop_cancel(socket->loop, &socket->receive);
	socket->loop = NULL;
}
