/* SPDX-License-Identifier: MIT */
/* A generic netlink socket that speaks to the module for one control. */
#ifndef TNR_MODULE_SOCKET_H
#define TNR_MODULE_SOCKET_H

#include <netlink/attr.h>

#include "lib/io/loop.h"
#include "uapi/tnr_netlink.h"

struct tnr_socket;

struct tnr_socket_handlers {
	/* Returns whether to go on listening. */
	bool (*message)(struct tnr_socket *socket, enum tnr_nl_type type,
			struct nlattr **attributes);
	/* A message is lost or a command has failed. Listening has ended. */
	void (*broken)(struct tnr_socket *socket, int error);
};

struct tnr_socket {
	struct nl_sock *netlink;
	int family;
	/* Not the socket's to close. */
	int control;

	struct tnr_loop *loop;
	const struct tnr_socket_handlers *handlers;
	struct tnr_op receive;
	unsigned int spent_credits;
	_Alignas(8) uint8_t buffer[TNR_NL_MAX_MESSAGE];
};

/* Like all here that return an int, this returns 0 or a negative errno. */
int tnr_socket_open(struct tnr_socket *socket, int control);
void tnr_socket_close(struct tnr_socket *socket);
/* The version that the module speaks, or 0. Not for a socket that listens. */
unsigned int tnr_socket_module_version(struct tnr_socket *socket);

/* Has room for @data_size bytes of DATA and all else, so puts cannot fail. */
struct nl_msg *tnr_socket_command(struct tnr_socket *socket,
				  enum tnr_nl_type type, size_t data_size);

/*
 * Both free @command. A call waits for the module's verdict, and so is for a
 * socket that is not listening. After a send, a bad verdict goes to broken().
 */
int tnr_socket_call(struct tnr_socket *socket, struct nl_msg *command);
int tnr_socket_send(struct tnr_socket *socket, struct nl_msg *command);

int tnr_socket_listen(struct tnr_socket *socket, struct tnr_loop *loop,
		      const struct tnr_socket_handlers *handlers);
void tnr_socket_stop_listening(struct tnr_socket *socket);

/* An attribute that is not there counts as 0. */
static inline uint32_t tnr_attribute_u32(struct nlattr *attribute)
{
	return attribute ? nla_get_u32(attribute) : 0;
}

static inline uint64_t tnr_attribute_u64(struct nlattr *attribute)
{
	return attribute ? nla_get_u64(attribute) : 0;
}

#endif
