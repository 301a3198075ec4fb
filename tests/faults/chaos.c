// SPDX-License-Identifier: MIT
/*
 * Usage: chaos-relay PORT SEED MEAN-BYTES TALLY
 *
 * Passes connections on to the gpud at loopback PORT, and breaks each at a byte
 * that SEED chooses. It adds a letter for each fault to the file TALLY.
 */
#include "bench/loopback.h"
#include "lib/base/util.h"

#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* So many bytes hold a greeting with TLS, which one fault in so many hits. */
#define GREETING_SIZE 1200
#define GREETING_SHARE 6
#define LONGEST_STALL_US 100000
/* One stall in so many outlasts the client's patience. */
#define BLACK_HOLE_SHARE 100
#define BLACK_HOLE_SECONDS 30

enum fault {
	CUT = 'c',
	RESET = 'r',
	STALL = 's',
	HALF_CLOSE = 'h'
};

/* Bytes from one end that the other has yet to take. */
struct flow {
	uint8_t bytes[64 << 10];
	size_t start, end;
	bool closed;
};

static uint16_t gpud_port;
static unsigned long seed, mean_bytes;
static atomic_uint *connections;
static int tally;
/* The bytes that may still pass. */
static size_t budget;

/* It waits for a gpud that restarts, as the socket that systemd keeps does. */
static int reach_gpud(void)
{
	const struct sockaddr_in address = { AF_INET, htons(gpud_port),
					     .sin_addr = {
						     htonl(INADDR_LOOPBACK) } };

	for (int tries = 0; tries < 1000; tries++) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 },
			   sizeof(int));
		if (!connect(fd, (const void *)&address, sizeof(address)))
			return fd;
		close(fd);
		usleep(10000);
	}
	exit(0);
}

static void move(struct flow *flow, int from, int to)
{
	ssize_t size;

	if (flow->start == flow->end) {
		size = recv(from, flow->bytes, sizeof(flow->bytes),
			    MSG_DONTWAIT);
		if (!size)
			exit(0);
		flow->start = 0;
		flow->end = size > 0 ? size : 0;
	}
	size = tnr_min(flow->end - flow->start, budget);
	if (size && !flow->closed)
		size = send(to, flow->bytes + flow->start, size,
			    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (size <= 0)
		return;
	flow->start += size;
	budget -= size;
}

static void strike(const int ends[2], struct flow flows[2])
{
	static const char faults[] = { CUT, RESET, STALL, HALF_CLOSE };
	static const struct linger at_once = { .l_onoff = 1 };
	const char fault = faults[lrand48() % sizeof(faults)];
	const int end = lrand48() % 2;

	if (write(tally, &fault, 1) != 1)
		err(1, "write");
	budget = 1 + lrand48() % (2 * mean_bytes);
	switch (fault) {
	case RESET:
		for (int i = 0; i < 2; i++)
			setsockopt(ends[i], SOL_SOCKET, SO_LINGER, &at_once,
				   sizeof(at_once));
		exit(0);
	case CUT:
		/* The other end may never hear of it. */
		close(ends[0]);
		usleep(end * LONGEST_STALL_US);
		exit(0);
	case HALF_CLOSE:
		shutdown(ends[!end], SHUT_WR);
		flows[end].closed = true;
		budget = SIZE_MAX;
		break;
	default:
		if (*connections % BLACK_HOLE_SHARE == 0 &&
		    getenv("BLACK_HOLES")) {
			sleep(BLACK_HOLE_SECONDS);
			exit(0);
		}
		usleep(lrand48() % LONGEST_STALL_US);
	}
}

static void serve(int client)
{
	const int ends[2] = { client, reach_gpud() };
	static struct flow flows[2];

	srand48((seed * 1000003 + ++*connections) * 2654435761U);
	budget = lrand48() % GREETING_SHARE ?
			 4 * GREETING_SIZE + lrand48() % (2 * mean_bytes) :
			 (size_t)lrand48() % GREETING_SIZE;
	for (;;) {
		struct pollfd fds[] = { { .fd = ends[0] }, { .fd = ends[1] } };

		if (!budget)
			strike(ends, flows);
		for (int end = 0; end < 2; end++)
			if (flows[end].start == flows[end].end)
				fds[end].events |= POLLIN;
			else
				fds[!end].events |= POLLOUT;
		poll(fds, ARRAY_SIZE(fds), -1);
		if ((fds[0].revents | fds[1].revents) & POLLERR)
			return;
		for (int end = 0; end < 2; end++)
			move(&flows[end], ends[end], ends[!end]);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: chaos-relay PORT SEED MEAN-BYTES TALLY");
	gpud_port = parse_number(argv[1], UINT16_MAX);
	seed = parse_number(argv[2], UINT32_MAX);
	mean_bytes = parse_number(argv[3], UINT32_MAX) ?: 1;
	tally = open(argv[4], O_WRONLY | O_APPEND | O_CREAT, 0600);
	connections = mmap(NULL, sizeof(*connections), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (tally < 0 || connections == MAP_FAILED)
		err(1, "%s", argv[4]);
	loopback_serve(serve);
}
