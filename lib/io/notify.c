// SPDX-License-Identifier: MIT
#include "lib/io/notify.h"
#include "lib/base/log.h"
#include "lib/base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int send_state(const char *path, const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = strlen(path);
	int fd, error = 0;

	if (size >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, size);
	/* A name in the abstract namespace. */
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	if (sendto(fd, state, strlen(state), MSG_NOSIGNAL,
		   (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + size) < 0)
		error = -errno;
	close(fd);
	return error;
}

void tnr_notify(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET");
	char state[512];
	va_list args;
	int error;

	if (!path || !path[0])
		return;
	va_start(args, format);
	vsnprintf(state, sizeof(state), format, args);
	va_end(args);

	error = send_state(path, state);
	if (error)
		tnr_log("cannot notify the service manager at %s: %s", path,
			strerror(-error));
}
