// SPDX-License-Identifier: MIT
/*
 * Adds a fixed time to the round trip of TCP connections on loopback, for hosts
 * that have no netem. Each direction is a delay line with two threads, so that
 * copying in and copying out overlap: one stamps what arrives, and the other
 * sends it when it is due.
 */
#include "bench/loopback.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* Holds 8 GB/s for a millisecond. */
#define LINE_BYTES (8u << 20)
#define PARCEL_BYTES (256u << 10)
#define PARCELS 4096
#define MAX_ROUND_TRIP_US 1000000

/* A parcel of no bytes is the end of the stream. */
struct parcel {
	uint64_t due;
	size_t size;
};

/* The semaphores hand each parcel, and its bytes, from thread to thread. */
struct delay_line {
	int source, target;
	sem_t full_parcels, free_parcels;
	atomic_size_t bytes_sent;
	struct parcel parcels[PARCELS];
	char bytes[LINE_BYTES];
};

static uint16_t target_port;
static uint64_t delay_ns;

static void *take_in(void *argument)
{
	struct delay_line *line = argument;

	for (size_t count = 0, received = 0;; count++) {
		struct parcel *parcel = &line->parcels[count % PARCELS];
		size_t offset = received % LINE_BYTES, size;
		uint64_t arrival;

		sem_wait(&line->free_parcels);
		while (received + PARCEL_BYTES > line->bytes_sent + LINE_BYTES)
			usleep(20);
		size = receive_some(line->source, line->bytes + offset,
				    MIN(PARCEL_BYTES, LINE_BYTES - offset),
				    &arrival);
		*parcel = (struct parcel){ arrival + delay_ns, size };
		sem_post(&line->full_parcels);
		if (!size)
			return NULL;
		received += size;
	}
}

static void await_parcel(struct delay_line *line)
{
	for (uint64_t start = now_ns(); now_ns() - start < SPIN_NS;
	     sched_yield())
		if (!sem_trywait(&line->full_parcels))
			return;
	sem_wait(&line->full_parcels);
}

static void *send_on(void *argument)
{
	struct delay_line *line = argument;

	for (size_t count = 0;; count++) {
		const struct parcel *parcel = &line->parcels[count % PARCELS];

		await_parcel(line);
		/* A timer would be tens of microseconds late. */
		while (now_ns() < parcel->due)
			sched_yield();
		if (!parcel->size)
			break;
		send_all(line->target,
			 line->bytes + line->bytes_sent % LINE_BYTES,
			 parcel->size);
		line->bytes_sent += parcel->size;
		sem_post(&line->free_parcels);
	}
	shutdown(line->target, SHUT_WR);
	return NULL;
}

static void relay(int client)
{
	static struct delay_line lines[2];
	int ends[2] = { client, loopback_connect(target_port) };
	pthread_t takers[2], senders[2];

	for (int i = 0; i < 2; i++) {
		lines[i].source = ends[i];
		lines[i].target = ends[1 - i];
		sem_init(&lines[i].full_parcels, 0, 0);
		sem_init(&lines[i].free_parcels, 0, PARCELS);
		if (pthread_create(&takers[i], NULL, take_in, &lines[i]) ||
		    pthread_create(&senders[i], NULL, send_on, &lines[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < 2; i++) {
		pthread_join(takers[i], NULL);
		pthread_join(senders[i], NULL);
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
		receive_some(far, &byte, 1, NULL);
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
