// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "forwarder/module/trace.h"
#include "uapi/tnr_report.h"

#define MAX_READERS 8

struct reader {
	int fd;
	unsigned long missed;
};

/* Guards the readers, and changes of their count. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct reader readers[MAX_READERS];
static atomic_uint count;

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
	*reader = readers[--count];
}

void tnr_trace_add_reader(int fd)
{
	pthread_mutex_lock(&lock);
	/* That one has gone shows only with the next line, which may be far off. */
	for (unsigned int i = count; i--;)
		if (!recv(readers[i].fd, &(char){ 0 }, 1, 0))
			drop(&readers[i]);
	if (count < MAX_READERS) {
		readers[count] = (struct reader){ .fd = fd };
		deliver(&readers[count++], "# time, pid, call = result\n");
	} else {
		close(fd);
	}
	pthread_mutex_unlock(&lock);
}

bool tnr_trace_has_readers(void)
{
	return atomic_load_explicit(&count, memory_order_relaxed);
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

	pthread_mutex_lock(&lock);
	for (unsigned int i = count; i--;)
		if (!deliver(&readers[i], line))
			drop(&readers[i]);
	pthread_mutex_unlock(&lock);
}
