// SPDX-License-Identifier: MIT
/*
 * Usage: fault-relay PORT FOLDER
 *
 * Passes connections on to the gpud at loopback PORT. For each one it makes a
 * FIFO in FOLDER, named by the application's pid, which takes a fault's letter.
 */
#include "tests/faults/relay.h"
#include "bench/loopback.h"
#include "lib/base/util.h"
#include "uapi/tnr_wire.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_SIZE (64 << 10)
#define SLOW_BYTES_PER_SECOND (4 << 20)
#define BLACK_HOLE_SECONDS 120

enum {
	CLIENT,
	SERVER
};

/* Bytes from one end that the other has yet to take. */
struct flow {
	uint8_t bytes[CHUNK_SIZE];
	size_t start, end;
};

static uint16_t gpud_port;
static const char *folder;
/* It exists if this connection's process is to get no other. */
static char barrier[4096];

static int open_orders(uint32_t pid)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/%u", folder, pid);
	mkfifo(path, 0600);
	fd = open(path, O_RDWR);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static void __attribute__((noreturn)) reset(const int ends[2])
{
	const struct linger at_once = { .l_onoff = 1 };

	for (int end = CLIENT; end <= SERVER; end++)
		setsockopt(ends[end], SOL_SOCKET, SO_LINGER, &at_once,
			   sizeof(at_once));
	exit(0);
}

/* The sockets stay open, so neither end hears of anything the other does. */
static void __attribute__((noreturn)) swallow_all(void)
{
	sleep(BLACK_HOLE_SECONDS);
	exit(0);
}

/* Never blocks, so that a full socket holds up one direction alone. */
static void move(struct flow *flow, int from, int to, char fault)
{
	ssize_t size;

	if (flow->start == flow->end) {
		size = recv(from, flow->bytes, CHUNK_SIZE, MSG_DONTWAIT);
		if (!size)
			exit(0);
		flow->start = 0;
		flow->end = size > 0 ? size : 0;
	}
	size = flow->end - flow->start;
	if (size)
		size = send(to, flow->bytes + flow->start,
			    fault == RELAY_DRIBBLE ? 1 : size,
			    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (size <= 0)
		return;
	flow->start += size;
	if (fault == RELAY_SLOW)
		usleep(size * 1000000 / SLOW_BYTES_PER_SECOND);
	if (fault == RELAY_DRIBBLE)
		usleep(1);
}

static void pass_on(const int ends[2], int orders)
{
	static struct flow flows[2];
	uint64_t ordered_at = 0;
	char fault = 0;

	for (;;) {
		struct pollfd fds[] = { { .fd = ends[CLIENT] },
					{ .fd = ends[SERVER] },
					{ .fd = orders, .events = POLLIN } };

		for (int end = CLIENT; end <= SERVER; end++)
			if (flows[end].start == flows[end].end)
				fds[end].events |= POLLIN;
			else
				fds[!end].events |= POLLOUT;
		if (!poll(fds, ARRAY_SIZE(fds),
			  fault == RELAY_DROP_IDLE ? RELAY_IDLE_SECONDS * 1000 :
						     -1))
			swallow_all();

		if (fds[2].revents && read(orders, &fault, 1) == 1)
			ordered_at = tnr_now();
		if (fault == RELAY_STALL)
			sleep(RELAY_STALL_SECONDS);
		if (fault == RELAY_STALL ||
		    (fault == RELAY_DRIBBLE &&
		     tnr_now() >
			     ordered_at + RELAY_DRIBBLE_SECONDS * TNR_SECOND))
			fault = 0;
		if (fault == RELAY_GONE)
			mkdir(barrier, 0700);
		if (fault == RELAY_BLACK_HOLE || fault == RELAY_GONE)
			swallow_all();
		if (fault == RELAY_RESET ||
		    (fds[CLIENT].revents | fds[SERVER].revents) & POLLERR)
			reset(ends);
		for (int end = CLIENT; end <= SERVER; end++)
			move(&flows[end], ends[end], ends[!end], fault);
	}
}

static void serve(int client)
{
	struct tnr_hello hello;
	int ends[2] = { client }, orders;

	if (recv(client, &hello, sizeof(hello), MSG_WAITALL) != sizeof(hello))
		return;
	snprintf(barrier, sizeof(barrier), "%s/%u.gone", folder, hello.pid);
	if (!access(barrier, F_OK))
		return;
	/* A companion's visit must not take an order that is for the link. */
	orders = hello.service > TNR_VISIT_RESUME ? -1 : open_orders(hello.pid);
	ends[SERVER] = loopback_connect(gpud_port);
	send_all(ends[SERVER], &hello, sizeof(hello));
	pass_on(ends, orders);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: fault-relay PORT FOLDER");
	gpud_port = parse_number(argv[1], UINT16_MAX);
	folder = argv[2];
	loopback_serve(serve);
}
