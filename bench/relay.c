// SPDX-License-Identifier: MIT
/*
 * Adds a fixed time to the round trip of TCP connections on loopback, for hosts
 * that have no netem. Each direction is a delay line. The relay must not be the
 * limit, or take the CPUs of what it measures: bulk data waits in a pipe and is
 * never copied, and a connection has one thread, which spins only between small
 * messages.
 */
#include "bench/loopback.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The most that a user may have. Its 256 slots hold up to 32 KiB each. */
#define PIPE_BYTES (1 << 20)
/* Less goes through our memory, since each message would take a slot. */
#define BULK_BYTES (32u << 10)
#define LINE_BYTES (8u << 20)
#define PARCELS 16384
/* So many small messages do not yet show that delay is being measured. */
#define GREETING_MESSAGES 12
#define MAX_ROUND_TRIP_US 1000000

/* A parcel of no bytes is the end of the stream. */
struct parcel {
	uint64_t due;
	size_t size;
	bool piped;
};

struct delay_line {
	int source, target, pipe[2];
	/* What was lacking in the last turn. */
	bool source_is_dry, target_is_full;
	bool source_ended, ended;
	size_t parcels_in, parcels_out, bytes_in, bytes_out;
	struct parcel parcels[PARCELS];
	char bytes[LINE_BYTES];
};

static uint16_t target_port;
static uint64_t delay_ns;
static uint64_t spin_until, small_in_a_row;

static ssize_t receive(struct delay_line *line, struct parcel *parcel)
{
	size_t offset = line->bytes_in % LINE_BYTES;
	ssize_t size;
	int waiting;

	if (ioctl(line->source, FIONREAD, &waiting))
		err(1, "FIONREAD");
	parcel->piped = waiting >= (int)BULK_BYTES;
	if (parcel->piped)
		return splice(line->source, NULL, line->pipe[1], NULL, waiting,
			      SPLICE_F_NONBLOCK);
	size = recv(line->source, line->bytes + offset,
		    MIN(BULK_BYTES, LINE_BYTES - offset), 0);
	line->source_is_dry = size < 0;
	line->bytes_in += MAX(size, 0);
	return size;
}

static bool take_in(struct delay_line *line, uint64_t now)
{
	struct parcel *parcel = &line->parcels[line->parcels_in % PARCELS];
	ssize_t size;

	line->source_is_dry = false;
	if (line->source_ended ||
	    line->parcels_in == line->parcels_out + PARCELS ||
	    line->bytes_in + BULK_BYTES > line->bytes_out + LINE_BYTES)
		return false;
	size = receive(line, parcel);
	if (size < 0 && errno == EAGAIN)
		return false;
	parcel->due = now + delay_ns;
	parcel->size = MAX(size, 0);
	line->source_ended = size <= 0;
	line->parcels_in++;
	/* A timer would be tens of microseconds late, which bulk data can bear. */
	small_in_a_row = parcel->piped ? 0 : small_in_a_row + 1;
	spin_until = small_in_a_row > GREETING_MESSAGES ? now + SPIN_NS : 0;
	return true;
}

static uint64_t next_due(const struct delay_line *line)
{
	if (line->parcels_out == line->parcels_in || line->ended)
		return UINT64_MAX;
	return line->parcels[line->parcels_out % PARCELS].due;
}

static bool send_on(struct delay_line *line, uint64_t now)
{
	struct parcel *parcel = &line->parcels[line->parcels_out % PARCELS];
	ssize_t size;

	if (now < next_due(line))
		return false;
	if (!parcel->size) {
		shutdown(line->target, SHUT_WR);
		return line->ended = true;
	}
	if (parcel->piped)
		size = splice(line->pipe[0], NULL, line->target, NULL,
			      parcel->size, SPLICE_F_NONBLOCK);
	else
		size = send(line->target,
			    line->bytes + line->bytes_out % LINE_BYTES,
			    parcel->size, 0);
	if (size < 0 && errno != EAGAIN)
		err(1, "send");
	line->target_is_full = size < 0;
	if (size < 0)
		return false;
	line->bytes_out += parcel->piped ? 0 : size;
	parcel->size -= size;
	line->parcels_out += !parcel->size;
	return true;
}

static void rest(const struct delay_line lines[2], uint64_t now)
{
	uint64_t until = now + 1000000000;
	struct pollfd fds[4];

	for (int i = 0; i < 2; i++) {
		const struct delay_line *line = &lines[i];

		fds[i] = (struct pollfd){ line->source_is_dry ? line->source :
								-1,
					  POLLIN, 0 };
		fds[2 + i] = (struct pollfd){
			line->target_is_full ? line->target : -1, POLLOUT, 0
		};
		if (!line->target_is_full)
			until = MIN(until, next_due(line));
	}
	ppoll(fds, 4,
	      &(struct timespec){ (time_t)((until - now) / 1000000000),
				  (long)((until - now) % 1000000000) },
	      NULL);
}

static void relay(int client)
{
	static struct delay_line lines[2];
	int ends[2] = { client, loopback_connect(target_port) };

	prctl(PR_SET_TIMERSLACK, 1);
	for (int i = 0; i < 2; i++) {
		lines[i].source = ends[i];
		lines[i].target = ends[1 - i];
		if (fcntl(ends[i], F_SETFL, O_NONBLOCK) ||
		    pipe(lines[i].pipe) ||
		    fcntl(lines[i].pipe[0], F_SETPIPE_SZ, PIPE_BYTES) < 0)
			err(1, "cannot set up a delay line");
	}
	while (!lines[0].ended || !lines[1].ended) {
		uint64_t now = now_ns();
		bool moved = false;

		for (int i = 0; i < 2; i++) {
			moved |= send_on(&lines[i], now);
			moved |= take_in(&lines[i], now);
		}
		if (!moved && now < spin_until)
			sched_yield();
		else if (!moved)
			rest(lines, now);
	}
}

/* Passing through the relay costs one more hop, which counts as delay. */
static uint64_t measure_hop_ns(void)
{
	uint64_t fastest = UINT64_MAX;
	uint16_t port;
	int listener = loopback_listen(&port);
	int near = loopback_connect(port), far = loopback_accept(listener);
	char byte = 0;

	for (int trial = 0; trial < 200; trial++) {
		uint64_t start = now_ns(), elapsed;

		send_all(near, &byte, 1);
		receive_some(far, &byte, 1);
		elapsed = now_ns() - start;
		fastest = MIN(fastest, elapsed);
	}
	close(far);
	close(near);
	close(listener);
	return fastest;
}

int main(int argc, char **argv)
{
	uint64_t one_way_ns, hop_ns;

	if (argc != 3)
		errx(2, "usage: tnr-relay TARGET-PORT ROUND-TRIP-MICROSECONDS");
	target_port = parse_number(argv[1], UINT16_MAX);
	one_way_ns = parse_number(argv[2], MAX_ROUND_TRIP_US) * 1000 / 2;
	hop_ns = measure_hop_ns();
	delay_ns = one_way_ns - MIN(one_way_ns, hop_ns);
	loopback_serve(relay);
}
