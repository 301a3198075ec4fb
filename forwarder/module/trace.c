// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "forwarder/module/sessions.h"
#include "forwarder/module/trace.h"
#include "uapi/tnr_report.h"

#define MAX_READERS 8
/* A FIFO of lines, each filled up to the longest. An earlier forwarder's children have it too. */
#define QUEUE_PATH TNR_RUN_FOLDER "/lines"
#define QUEUE_SIZE (1 << 20)
/* So that a busy trace leaves the main thread time for new processes. */
#define LINES_IN_A_TURN 64

struct reader {
	int fd;
	unsigned long missed;
};

/* The children see this, and add to @missed what finds the queue full. */
static struct tnr_trace_state *shared;

static struct reader readers[MAX_READERS];
static struct tnr_loop *main_loop;
static struct tnr_op arrival;
static int queue;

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
	*reader = readers[--shared->readers];
}

static void pass_on(struct tnr_op *op, int events tnr_unused)
{
	char line[TNR_MAX_TRACE_LINE];

	for (int left = LINES_IN_A_TURN;
	     left && read(queue, line, sizeof(line)) == sizeof(line); left--) {
		unsigned long missed = atomic_exchange(&shared->missed, 0);

		line[sizeof(line) - 1] = 0;
		for (unsigned int i = shared->readers; i--;) {
			readers[i].missed += missed;
			if (!deliver(&readers[i], line))
				drop(&readers[i]);
		}
	}
	tnr_loop_poll(main_loop, op, queue, POLLIN);
}

int tnr_trace_start(struct tnr_loop *loop)
{
	shared = tnr_sessions_trace_state();
	shared->readers = 0;
	if (mkfifo(QUEUE_PATH, 0600) && errno != EEXIST)
		return -errno;
	queue = open(QUEUE_PATH, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (queue < 0)
		return -errno;
	fcntl(queue, F_SETPIPE_SZ, QUEUE_SIZE);

	main_loop = loop;
	arrival.done = pass_on;
	tnr_loop_poll(loop, &arrival, queue, POLLIN);
	return 0;
}

void tnr_trace_remove(void)
{
	unlink(QUEUE_PATH);
}

void tnr_trace_add_reader(int fd)
{
	/* That one has gone shows only with the next line, which may be far off. */
	for (unsigned int i = shared->readers; i--;)
		if (!recv(readers[i].fd, &(char){ 0 }, 1, 0))
			drop(&readers[i]);
	if (shared->readers < MAX_READERS) {
		readers[shared->readers] = (struct reader){ .fd = fd };
		deliver(&readers[shared->readers++],
			"# time, pid, call = result\n");
	} else {
		close(fd);
	}
}

int tnr_trace_inlet(void)
{
	return queue;
}

bool tnr_trace_has_readers(void)
{
	return atomic_load_explicit(&shared->readers, memory_order_relaxed);
}

void tnr_trace_line(uint32_t pid, const char *text)
{
	char line[TNR_MAX_TRACE_LINE] = "";
	struct timespec now;
	struct tm time;

	clock_gettime(CLOCK_REALTIME, &now);
	localtime_r(&now.tv_sec, &time);
	snprintf(line, sizeof(line), "%02d:%02d:%02d.%06llu %u %.400s\n",
		 time.tm_hour, time.tm_min, time.tm_sec, now.tv_nsec / TNR_US,
		 pid, text);
	if (write(queue, line, sizeof(line)) < 0)
		shared->missed++;
}
