// SPDX-License-Identifier: MIT
#include "bench/loopback.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

unsigned long parse_number(const char *text, unsigned long limit)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (end == text || *end || number > limit)
		errx(2, "\"%s\" is not a number from 0 to %lu", text, limit);
	return number;
}

static struct sockaddr_in loopback_address(uint16_t port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
}

/* Accepted sockets inherit the option. */
static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		err(1, "socket");
	return fd;
}

int loopback_listen(uint16_t *port)
{
	struct sockaddr_in address = loopback_address(0);
	socklen_t size = sizeof(address);
	int fd = new_socket();

	if (bind(fd, (struct sockaddr *)&address, size) ||
	    listen(fd, SOMAXCONN) ||
	    getsockname(fd, (struct sockaddr *)&address, &size))
		err(1, "listen");
	*port = ntohs(address.sin_port);
	return fd;
}

int loopback_accept(int listener)
{
	int fd = accept(listener, NULL, NULL);

	if (fd < 0)
		err(1, "accept");
	return fd;
}

int loopback_connect(uint16_t port)
{
	struct sockaddr_in address = loopback_address(port);
	int fd = new_socket();

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err(1, "connect to port %u", port);
	return fd;
}

void loopback_serve(void (*serve)(int fd))
{
	uint16_t port;
	int listener = loopback_listen(&port);

	signal(SIGCHLD, SIG_IGN);
	warnx("listening on 127.0.0.1:%u", port);
	for (;;) {
		int fd = loopback_accept(listener);
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (!child) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			close(listener);
			serve(fd);
			exit(0);
		}
		close(fd);
	}
}

void send_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, (const char *)data + done, size - done,
				    MSG_NOSIGNAL);

		if (sent < 0)
			err(1, "send");
		done += sent;
	}
}

size_t receive_some(int fd, void *data, size_t size)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	uint64_t start = now_ns();

	for (uint64_t time = start;; time = now_ns()) {
		ssize_t received = recv(fd, data, size, MSG_DONTWAIT);

		if (received >= 0)
			return received;
		if (errno != EAGAIN)
			err(1, "recv");
		if (time - start < SPIN_NS)
			sched_yield();
		else
			poll(&readable, 1, -1);
	}
}
