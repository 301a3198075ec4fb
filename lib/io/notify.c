// SPDX-License-Identifier: MIT
#include "lib/io/notify.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The first descriptor that systemd passes. */
#define KEPT_FD 3

static int send_to(const char *path, const char *state, int passed)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = strlen(path);
	int fd, error;

	if (size >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, size);
	/* A name in the abstract namespace. */
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address,
		    offsetof(struct sockaddr_un, sun_path) + size))
		error = -errno;
	else
		error = tnr_local_send(fd, state, strlen(state), &passed, 1);
	close(fd);
	return error;
}

static void send_state(const char *state, int passed)
{
	const char *path = getenv("NOTIFY_SOCKET");
	int error = path && *path ? send_to(path, state, passed) : 0;

	if (error)
		tnr_log("cannot notify the service manager at %s: %s", path,
			strerror(-error));
}

void tnr_notify(const char *format, ...)
{
	char state[512];
	va_list args;

	va_start(args, format);
	vsnprintf(state, sizeof(state), format, args);
	va_end(args);
	send_state(state, -1);
}

void tnr_notify_keep(int fd)
{
	send_state(fd < 0 ? "FDSTOREREMOVE=1\nFDNAME=kept" :
			    "FDSTORE=1\nFDNAME=kept",
		   fd);
}

int tnr_notify_take_kept(void)
{
	tnr_scoped char *pid = tnr_format("%d", getpid());

	if (!tnr_env_is("LISTEN_PID", pid) || !tnr_env_is("LISTEN_FDS", "1") ||
	    fcntl(KEPT_FD, F_SETFD, FD_CLOEXEC) ||
	    fcntl(KEPT_FD, F_SETFL, O_NONBLOCK))
		return -1;
	return KEPT_FD;
}
