/* SPDX-License-Identifier: MIT */
/* A second process for a case, and messages to and from it. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/case.h"

union fd_control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

struct peer peer_start(void (*run)(int socket, void *argument), void *argument)
{
	int ends[2];
	pid_t pid;

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(ends[0]);
		run(ends[1], argument);
		exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	return (struct peer){ pid, ends[0] };
}

void peer_join(struct peer *peer)
{
	int peer_status;

	CHECK_EQUAL(waitpid(peer->pid, &peer_status, 0), peer->pid);
	CHECK_EQUAL(peer_status, 0);
	close(peer->socket);
}

void peer_kill(struct peer *peer)
{
	CHECK(!kill(peer->pid, SIGKILL));
	CHECK_EQUAL(waitpid(peer->pid, NULL, 0), peer->pid);
	close(peer->socket);
}

void peer_send(int socket, uint64_t value)
{
	CHECK_EQUAL(send(socket, &value, sizeof(value), MSG_NOSIGNAL), 8);
}

uint64_t peer_receive(int socket)
{
	uint64_t value;

	if (recv(socket, &value, sizeof(value), 0) != sizeof(value))
		FAIL("the other process is gone");
	return value;
}

static struct msghdr fd_message(union fd_control *control)
{
	static char byte;
	static struct iovec data = { &byte, 1 };

	return (struct msghdr){ .msg_iov = &data,
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = sizeof(*control) };
}

void peer_send_fd(int socket, int fd)
{
	union fd_control control = { .header = {
					     .cmsg_len = CMSG_LEN(sizeof(fd)),
					     .cmsg_level = SOL_SOCKET,
					     .cmsg_type = SCM_RIGHTS,
				     } };
	struct msghdr message = fd_message(&control);

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	CHECK_EQUAL(sendmsg(socket, &message, MSG_NOSIGNAL), 1);
}

int peer_receive_fd(int socket)
{
	union fd_control control;
	struct msghdr message = fd_message(&control);
	int fd;

	CHECK_EQUAL(recvmsg(socket, &message, MSG_CMSG_CLOEXEC), 1);
	CHECK(CMSG_FIRSTHDR(&message));
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}
