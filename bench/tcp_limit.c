// SPDX-License-Identifier: MIT
/*
 * Plain TCP's round trip, and its rate with one or four streams: the limit for any remote GPU. The
 * client takes one sample for each line on its input, as driver/client.py asks.
 *
 * A request is a 64-bit size and then that many bytes. The server echoes the
 * size once they are all in, and after a non-zero size sends their checksum.
 */
#include "bench/loopback.h"

#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STREAM_BYTES (128u << 20)
#define STREAM_WORDS (STREAM_BYTES / sizeof(uint64_t))
#define MAX_STREAMS 4
#define SAMPLE_NS 100000000

static uint64_t words[STREAM_WORDS];

static bool receive_all(int fd, void *data, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		part = receive_some(fd, (char *)data + done, size - done);
		if (!part)
			return false;
	}
	return true;
}

static uint64_t checksum(void)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < STREAM_WORDS; i++)
		sum += words[i] ^ i;
	return sum;
}

static void serve(int fd)
{
	uint64_t size, sum;

	while (receive_all(fd, &size, sizeof(size)) && size <= STREAM_BYTES &&
	       receive_all(fd, words, size)) {
		send_all(fd, &size, sizeof(size));
		if (!size)
			continue;
		sum = checksum();
		send_all(fd, &sum, sizeof(sum));
	}
}

static void expect_reply(int fd, uint64_t expected)
{
	uint64_t reply;

	if (!receive_all(fd, &reply, sizeof(reply)) || reply != expected)
		errx(1, "the reply is wrong or missing");
}

static void request(int fd, uint64_t size)
{
	send_all(fd, &size, sizeof(size));
	send_all(fd, words, size);
	expect_reply(fd, size);
}

static void sample_round_trip(int fd)
{
	uint64_t start;
	unsigned int count;

	/* Wakes the server and the relay. */
	request(fd, 0);
	start = now_ns();
	for (count = 0; now_ns() - start < SAMPLE_NS; count++)
		request(fd, 0);
	printf("sample %f %u\n", (double)(now_ns() - start) / 1e3 / count,
	       count);
}

static void *send_stream(void *fd)
{
	request(*(int *)fd, STREAM_BYTES);
	return NULL;
}

static void sample_streams(int *fds, int count)
{
	uint64_t start, elapsed, state = now_ns(), sum;
	pthread_t threads[MAX_STREAMS];

	for (size_t i = 0; i < STREAM_WORDS; i++)
		words[i] = state = state * 6364136223846793005ull + 1;
	start = now_ns();
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, send_stream, &fds[i]))
			errx(1, "cannot start a thread");
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	elapsed = now_ns() - start;
	sum = checksum();
	for (int i = 0; i < count; i++)
		expect_reply(fds[i], sum);
	printf("sample %f 1\n", (double)count * STREAM_BYTES / (double)elapsed);
}

int main(int argc, char **argv)
{
	const char *workload = argc == 3 ? argv[2] : "";
	const bool round_trip = !strcmp(workload, "tcp_round_trip");
	const int count = !strcmp(workload, "tcp_streams") ?
				  MAX_STREAMS :
				  round_trip || !strcmp(workload, "tcp_stream");
	int fds[MAX_STREAMS];

	if (argc == 2 && !strcmp(argv[1], "serve"))
		loopback_serve(serve);
	if (!count)
		errx(2,
		     "usage: tnr-tcp-limit serve | PORT tcp_round_trip|tcp_stream|tcp_streams");

	for (int i = 0; i < count; i++)
		fds[i] = loopback_connect(parse_number(argv[1], UINT16_MAX));
	while (getchar() == '\n') {
		if (round_trip)
			sample_round_trip(fds[0]);
		else
			sample_streams(fds, count);
		fflush(stdout);
	}
	return 0;
}
