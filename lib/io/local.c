// SPDX-License-Identifier: MIT
#include "lib/io/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

/* In the flags of /proc/net/unix. */
#define LISTENING 0x10000

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(TNR_LOCAL_MAX_FDS * sizeof(int))];
};

static int give_up(int fd, int error)
{
	close(fd);
	return -error;
}

/* @attach is bind() or connect(). */
static int open_named(const char *name, __typeof__(bind) attach)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
			0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const size_t size = strnlen(name, TNR_LOCAL_NAME_SIZE);

	if (fd < 0)
		return -errno;
	memcpy(address.sun_path + 1, name, size);
	if (attach(fd, (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + 1 + size))
		return give_up(fd, errno);
	return fd;
}

int tnr_local_listen(const char *name)
{
	int fd = open_named(name, bind);

	return fd >= 0 && listen(fd, SOMAXCONN) ? give_up(fd, errno) : fd;
}

static int check_peer(int fd, uid_t user, pid_t *peer)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) ||
	    (credentials.uid && credentials.uid != user))
		return give_up(fd, EPERM);
	if (peer)
		*peer = credentials.pid;
	return fd;
}

int tnr_local_connect(const char *name, uid_t user, pid_t *peer)
{
	int fd = open_named(name, connect);

	if (fd < 0)
		return fd;
	fcntl(fd, F_SETFL, 0);
	return check_peer(fd, user, peer);
}

int tnr_local_accept(int listener, uid_t user, pid_t *peer)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	return fd < 0 ? -errno : check_peer(fd, user, peer);
}

void tnr_local_list(const char *prefix,
		    void (*found)(void *context, const char *name),
		    void *context)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512], flags[16], name[TNR_LOCAL_NAME_SIZE + 1];

	while (table && fgets(line, sizeof(line), table))
		if (sscanf(line, "%*s %*s %*s %15s %*s %*s %*s @%107s", flags,
			   name) == 2 &&
		    strtoul(flags, NULL, 16) & LISTENING &&
		    !strncmp(name, prefix, strlen(prefix)))
			found(context, name);
	if (table)
		fclose(table);
}

int tnr_local_send(int socket, const void *data, size_t size, const int *fds,
		   size_t count)
{
	struct iovec vector = { (void *)data, size };
	struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
	union rights control = { .bytes = { 0 } };
	size_t given = 0;

	while (given < count && fds[given] >= 0)
		given++;
	if (given) {
		control.header.cmsg_len = CMSG_LEN(given * sizeof(*fds));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, given * sizeof(*fds));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(given * sizeof(*fds));
	}
	if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return -errno;
	return 0;
}

ssize_t tnr_local_receive(int socket, void *data, size_t size, int *fds,
			  size_t count, int flags)
{
	union rights control = { .bytes = { 0 } };
	struct iovec vector = { data, size };
	/* Room for @count exactly: the kernel closes any others. */
	struct msghdr message = {
		.msg_iov = &vector,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = count ? CMSG_LEN(count * sizeof(*fds)) : 0
	};
	ssize_t received;

	for (size_t i = 0; i < count; i++)
		fds[i] = -1;
	do
		received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
	while (received < 0 && errno == EINTR);
	if (received < 0)
		return -errno;

	if (count && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header),
		       control.header.cmsg_len - CMSG_LEN(0));
	return received;
}

void tnr_local_close(const int *fds, size_t count)
{
	while (count--)
		if (fds[count] >= 0)
			close(fds[count]);
}
