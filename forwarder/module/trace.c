// SPDX-License-Identifier: MIT
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "forwarder/module/trace.h"
#include "uapi/tnr_report.h"

#define MAX_READERS 8
#define QUEUE_SIZE (1 << 20)
/* So that a busy trace leaves the main thread time for new processes. */
#define LINES_IN_A_TURN 64

struct reader {
	int fd;
	unsigned long missed;
};

/* The children see these, and add to @missed what finds the queue full. */
static struct shared {
	atomic_uint count;
	atomic_ulong missed;
} * shared;

static struct reader readers[MAX_READERS];
static struct tnr_loop *main_loop;
static struct tnr_op arrival;
static int inlet, outlet;

/* Returns false for a reader that has gone. */
static bool deliver(struct reader *reader, const char *line)
{
	char notice[64];

	if (reader->missed) {
		snprintf(notice, sizeof(notice), "# %lu calls are missing\n",
			 reader->missed);
		if (send(reader->fd, notice, strlen(notice), MSG_NOSIGNAL) > 0)
			reader->missed = 0;
	}
	if (!reader->missed &&
	    send(reader->fd, line, strlen(line), MSG_NOSIGNAL) > 0)
		return true;
	reader->missed++;
	return errno == EAGAIN;
}

static void drop(struct reader *reader)
{
	close(reader->fd);
	*reader = readers[--shared->count];
}

static void pass_on(struct tnr_op *op, int events tnr_unused)
{
	char line[TNR_MAX_TRACE_LINE];
	ssize_t size;

	for (int left = LINES_IN_A_TURN;
	     left && (size = recv(outlet, line, sizeof(line) - 1, 0)) > 0;
	     left--) {
		unsigned long missed = atomic_exchange(&shared->missed, 0);

		line[size] = 0;
		for (unsigned int i = shared->count; i--;) {
			readers[i].missed += missed;
			if (!deliver(&readers[i], line))
				drop(&readers[i]);
		}
	}
	tnr_loop_poll(main_loop, op, outlet, POLLIN);
}

int tnr_trace_start(struct tnr_loop *loop)
{
	const int room = QUEUE_SIZE;
	int pair[2];

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED ||
	    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
		       pair))
		return -errno;
	inlet = pair[0];
	outlet = pair[1];
	setsockopt(inlet, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));

	main_loop = loop;
	arrival.done = pass_on;
	tnr_loop_poll(loop, &arrival, outlet, POLLIN);
	return 0;
}

void tnr_trace_add_reader(int fd)
{
	/* That one has gone shows only with the next line, which may be far off. */
	for (unsigned int i = shared->count; i--;)
		if (!recv(readers[i].fd, &(char){ 0 }, 1, 0))
			drop(&readers[i]);
	if (shared->count < MAX_READERS) {
		readers[shared->count] = (struct reader){ .fd = fd };
		deliver(&readers[shared->count++],
			"# time, pid, call = result\n");
	} else {
		close(fd);
	}
}

int tnr_trace_inlet(void)
{
	return inlet;
}

bool tnr_trace_has_readers(void)
{
	return atomic_load_explicit(&shared->count, memory_order_relaxed);
}

void tnr_trace_line(uint32_t pid, const char *text)
{
	char line[TNR_MAX_TRACE_LINE];
	struct timespec now;
	struct tm time;

	clock_gettime(CLOCK_REALTIME, &now);
	localtime_r(&now.tv_sec, &time);
	snprintf(line, sizeof(line), "%02d:%02d:%02d.%06llu %u %.400s\n",
		 time.tm_hour, time.tm_min, time.tm_sec, now.tv_nsec / TNR_US,
		 pid, text);
	if (send(inlet, line, strlen(line), MSG_NOSIGNAL) < 0)
		shared->missed++;
}
