// SPDX-License-Identifier: MIT
#include "lib/io/net.h"
#include "lib/base/fork.h"
#include "lib/base/limit.h"
#include "lib/base/log.h"
#include "uapi/tnr_wire.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STARVED_PAUSE_MS 10
/* io_uring lets go of a dead process's sockets only after the process is gone. */
#define RELEASE_PAUSE_MS 10
#define RELEASE_TRIES 100

const char *tnr_endpoint_parse(struct tnr_endpoint *endpoint, const char *text)
{
	const char *end = strchr(text, ':'), *rest = end;
	unsigned long port = TNR_DEFAULT_PORT;

	if (text[0] == '[') {
		end = strchr(++text, ']');
		if (!end)
			return "the ']' is missing";
		rest = end + 1;
	} else if (!end || strchr(end + 1, ':')) {
		/* A name, or an IPv6 address that has no port. */
		end = rest = text + strlen(text);
	}
	if (end == text)
		return "the host is missing";
	if ((size_t)(end - text) >= sizeof(endpoint->host))
		return "the host is too long";
	for (const char *next = text; next < end; next++)
		if (*next <= ' ' || *next > '~')
			return "the host has a space, or a character that is not ASCII";

	if (*rest) {
		size_t digits = strspn(rest + 1, "0123456789");

		port = strtoul(rest + 1, NULL, 10);
		if (*rest != ':' || !digits || rest[1 + digits] || port > 65535)
			return "the port must be a number up to 65535";
	}
	snprintf(endpoint->host, sizeof(endpoint->host), "%.*s",
		 (int)(end - text), text);
	snprintf(endpoint->port, sizeof(endpoint->port), "%lu", port);
	return NULL;
}

static int resolve(const char *text, struct addrinfo **list,
		   char why[TNR_REASON_SIZE])
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = AI_NUMERICSERV };
	struct tnr_endpoint endpoint;
	const char *wrong = tnr_endpoint_parse(&endpoint, text);
	bool locked;
	int error;

	if (wrong) {
		snprintf(why, TNR_REASON_SIZE, "'%s' is not HOST[:PORT]: %s",
			 text, wrong);
		return -EINVAL;
	}
	locked = tnr_fork_defer();
	error = getaddrinfo(endpoint.host, endpoint.port, &hints, list);
	tnr_fork_allow(locked);
	if (error) {
		snprintf(why, TNR_REASON_SIZE, "cannot find host '%s': %s",
			 endpoint.host, gai_strerror(error));
		return -EHOSTUNREACH;
	}
	return 0;
}

/* Returns 0, or -ETIMEDOUT once tnr_now() is @deadline. */
static int await_writable(int fd, uint64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLOUT };
	uint64_t now;

	while ((now = tnr_now()) < deadline)
		if (poll(&wanted, 1, (int)((deadline - now) / TNR_MS) + 1) > 0)
			return 0;
	return -ETIMEDOUT;
}

static int connect_to(const struct addrinfo *address, uint64_t deadline)
{
	int fd = socket(address->ai_family,
			SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(int);
	int error = 0;

	if (fd < 0)
		return -errno;
	if (connect(fd, address->ai_addr, address->ai_addrlen))
		error = errno;
	if (error == EINPROGRESS) {
		error = -await_writable(fd, deadline);
		if (!error)
			getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
	}
	if (error) {
		close(fd);
		return -error;
	}
	return fd;
}

int tnr_net_connect(const char *text, uint64_t deadline,
		    char why[TNR_REASON_SIZE])
{
	struct addrinfo *list;
	int fd = resolve(text, &list, why);

	if (fd)
		return fd;
	for (struct addrinfo *next = list; next; next = next->ai_next) {
		uint64_t now = tnr_min(tnr_now(), deadline);

		/* A silent address must leave time for the next. */
		fd = connect_to(next, next->ai_next ? (now + deadline) / 2 :
						      deadline);
		if (fd >= 0)
			break;
	}
	freeaddrinfo(list);

	if (fd < 0)
		snprintf(why, TNR_REASON_SIZE,
			 "cannot connect to %s: %s; is tnr-gpud running there?",
			 text, strerror(tnr_limit_explain(-fd)));
	else
		tnr_net_tune(fd);
	return fd;
}

bool tnr_net_is_loopback(const void *address)
{
	const struct sockaddr_in6 *v6 = address;
	const struct sockaddr_in *v4 = address;

	if (v6->sin6_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
	return ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

int tnr_net_choose(const char *text, bool loopback_only,
		   struct sockaddr_storage *address)
{
	char why[TNR_REASON_SIZE];
	struct addrinfo *list;
	int error = resolve(text, &list, why);

	if (error) {
		tnr_log("%s", why);
		return error;
	}
	memset(address, 0, sizeof(*address));
	memcpy(address, list->ai_addr, list->ai_addrlen);
	freeaddrinfo(list);
	if (!loopback_only || tnr_net_is_loopback(address))
		return 0;
	tnr_log("%s is not a loopback address, and whoever reaches it could use the GPU's driver; give each client a key, or use --insecure to listen there anyway",
		text);
	return -EACCES;
}

static int bind_when_free(int fd, const struct sockaddr *address,
			  socklen_t size)
{
	for (int tries = 1; bind(fd, address, size); tries++) {
		if (errno != EADDRINUSE || tries == RELEASE_TRIES)
			return -1;
		poll(NULL, 0, RELEASE_PAUSE_MS);
	}
	return 0;
}

int tnr_net_listen_on(const struct sockaddr_storage *address, const char *text)
{
	int fd = socket(address->ss_family,
			SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, error;

	if (fd >= 0 &&
	    !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind_when_free(fd, (const struct sockaddr *)address,
			    sizeof(*address)) &&
	    !listen(fd, SOMAXCONN))
		return fd;
	error = errno;
	if (fd >= 0)
		close(fd);
	tnr_log("cannot listen on %s: %s", text, strerror(error));
	return -error;
}

int tnr_net_listen(const char *text)
{
	struct sockaddr_storage address;

	return tnr_net_choose(text, false, &address) ?:
		       tnr_net_listen_on(&address, text);
}

int tnr_net_accept(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		poll(NULL, 0, STARVED_PAUSE_MS);
	return fd;
}

void tnr_net_tune(int fd)
{
	int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	/* Older io_uring gives EAGAIN for a non-blocking socket, and no wait. */
	fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
}

void tnr_net_keep_alive(int fd)
{
	int on = 1, seconds = 30;

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
}

void tnr_net_format(const struct sockaddr_storage *address,
		    char text[TNR_ENDPOINT_SIZE])
{
	struct tnr_endpoint name = { "?", "?" };

	getnameinfo((const struct sockaddr *)address, sizeof(*address),
		    name.host, sizeof(name.host), name.port, sizeof(name.port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, TNR_ENDPOINT_SIZE,
		 address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
		 name.host, name.port);
}

void tnr_net_format_local(int fd, char text[TNR_ENDPOINT_SIZE])
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);

	getsockname(fd, (struct sockaddr *)&address, &size);
	tnr_net_format(&address, text);
}
