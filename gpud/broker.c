// SPDX-License-Identifier: MIT
#include "gpud/broker.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union one_fd {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

int tnr_broker_send(int socket, const void *data, size_t size, int fd)
{
	struct iovec vector = { (void *)data, size };
	struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
	union one_fd control = { .bytes = { 0 } };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return -errno;
	return 0;
}

ssize_t tnr_broker_receive(int socket, void *data, size_t size, int *fd,
			   int flags)
{
	union one_fd control = { .bytes = { 0 } };
	struct iovec vector = { data, size };
	/* Room for one descriptor exactly: the kernel closes any others. */
	struct msghdr message = { .msg_iov = &vector,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = fd ? CMSG_LEN(sizeof(int)) :
							 0 };
	ssize_t received;

	if (fd)
		*fd = -1;
	do
		received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
	while (received < 0 && errno == EINTR);
	if (received < 0)
		return -errno;

	if (fd && control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(int));
	return received;
}

ssize_t tnr_broker_ask(int control, const struct tnr_broker_request *request,
		       void *answer, size_t size, int *fd)
{
	ssize_t result;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	result = tnr_broker_send(control, request, sizeof(*request), pair[1]);
	close(pair[1]);
	if (!result)
		result = tnr_broker_receive(pair[0], answer, size, fd, 0);
	close(pair[0]);
	return result;
}

bool tnr_broker_agrees(int control, const struct tnr_broker_request *request)
{
	uint8_t verdict = false;

	tnr_broker_ask(control, request, &verdict, sizeof(verdict), NULL);
	return verdict;
}
