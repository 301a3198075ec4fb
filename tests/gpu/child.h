/* SPDX-License-Identifier: MIT */
/* A second process, and a socket to talk to it. */
#ifndef TNR_GPU_CHILD_H
#define TNR_GPU_CHILD_H

#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

struct child {
	pid_t pid;
	int socket;
};

/* @run can use CUDA only if the caller has not yet done so. */
static inline struct child start_child(void (*run)(int socket))
{
	struct child child;
	int ends[2];

	SYSTEM(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	SYSTEM(child.pid = fork());
	if (!child.pid) {
		close(ends[0]);
		run(ends[1]);
		_exit(0);
	}
	close(ends[1]);
	child.socket = ends[0];
	return child;
}

static inline int reap_child(struct child child)
{
	int status;

	SYSTEM(waitpid(child.pid, &status, 0));
	close(child.socket);
	return status;
}

static inline void finish_child(struct child child)
{
	int status = reap_child(child);

	EXPECT(status == 0, "child %d ended with status %#x", child.pid,
	       status);
}

#define SEND(socket, value)                                           \
	EXPECT(send(socket, &(value), sizeof(value), MSG_NOSIGNAL) == \
		       sizeof(value),                                 \
	       "the other process has gone")
#define RECEIVE(socket, value)                                       \
	EXPECT(recv(socket, &(value), sizeof(value), MSG_WAITALL) == \
		       sizeof(value),                                \
	       "the other process has gone")

/* Returns once both processes have called it. */
static inline void meet(int socket)
{
	char token = 0;

	SEND(socket, token);
	RECEIVE(socket, token);
}

struct file_message {
	struct msghdr header;
	struct iovec payload;
	char byte;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static inline struct cmsghdr *prepare_message(struct file_message *message)
{
	memset(message, 0, sizeof(*message));
	message->payload = { &message->byte, 1 };
	message->header.msg_iov = &message->payload;
	message->header.msg_iovlen = 1;
	message->header.msg_control = message->control;
	message->header.msg_controllen = sizeof(message->control);
	return CMSG_FIRSTHDR(&message->header);
}

static inline void send_file(int socket, int file)
{
	struct file_message message;
	struct cmsghdr *rights = prepare_message(&message);

	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(sizeof(file));
	memcpy(CMSG_DATA(rights), &file, sizeof(file));
	SYSTEM(sendmsg(socket, &message.header, MSG_NOSIGNAL));
}

static inline int receive_file(int socket)
{
	struct file_message message;
	struct cmsghdr *rights = prepare_message(&message);
	int file;

	SYSTEM(recvmsg(socket, &message.header, 0));
	EXPECT(rights->cmsg_type == SCM_RIGHTS, "no file arrived");
	memcpy(&file, CMSG_DATA(rights), sizeof(file));
	return file;
}

#endif
