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

#endif
