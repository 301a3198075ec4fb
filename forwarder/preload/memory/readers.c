// SPDX-License-Identifier: MIT
/*
 * A synchronous read pins pages only until its thread returns. For a thread that
 * sleeps, /proc shows the call and its buffer. One that runs shows nothing, but
 * once its user time has grown, it has left whatever call it was in.
 */
#include "forwarder/preload/memory/readers.h"
#include "forwarder/preload/hook.h"
#include "forwarder/preload/lines.h"
#include "forwarder/preload/memory/direct.h"
#include "lib/base/map.h"
#include "lib/base/tuning.h"

#include <stdio.h>

/* A thread's clocks, as the kernel numbers them. libc has no name for the first. */
#define USER_CLOCK(tid) ((clockid_t)(~(tid) << 3 | 5))
#define CPU_CLOCK(tid) ((clockid_t)(~(tid) << 3 | 6))
#define TASK_SIZE 32

struct reader {
	/* It is ours, or serves an io_uring. */
	bool exempt;
	/* Its call is known, for as long as @cpu_time stays. */
	bool asleep;
	uint64_t cpu_time;
	/* Read after @sampled_at, and after the call. */
	uint64_t user_time, sampled_at;
	/* The buffer of its direct read. Any other pin is younger than @clear_at. */
	uint64_t start, end, clear_at;
};

static struct readers {
	/* By thread id. Empty while there is nothing to look for. */
	struct tnr_map all;
	uint64_t looked_at;
	/* The earliest @clear_at; and the first look that found no direct file. */
	uint64_t clear_at, closed_at;
} readers;

void tnr_readers_init(void)
{
	readers = (struct readers){ .clear_at = UINT64_MAX };
}

/* 0 for a thread that has ended, or has never run. */
static uint64_t read_clock(clockid_t clock)
{
	struct timespec time = { 0 };

	tnr_syscall(SYS_clock_gettime, clock, &time);
	return time.tv_sec * TNR_SECOND + time.tv_nsec;
}

/* "NUMBER ARGUMENT...", with -1 for none; or "running". */
static bool read_call(const char *task, long *number, uint64_t arguments[3])
{
	struct tnr_lines lines;
	char path[64], *next;
	const char *line;

	snprintf(path, sizeof(path), "%s/syscall", task);
	/* It has ended; or this is gVisor, which shows no calls. */
	*number = -1;
	if (!tnr_lines_open(&lines, path))
		return lines.fd == -ENOENT;
	line = tnr_lines_next(&lines) ?: "";
	tnr_lines_close(&lines);
	*number = strtol(line, &next, 10);
	if (next == line)
		return false;
	for (int i = 0; i < 3; i++)
		arguments[i] = strtoull(next, &next, 16);
	return true;
}

/* Returns whether all that the thread can have pinned is now known. */
static bool find_buffer(struct reader *reader, const char *task)
{
	uint64_t arguments[3];
	long number;

	if (!read_call(task, &number, arguments))
		return false;
	reader->start = reader->end = 0;
	switch (number) {
	case SYS_read:
	case SYS_pread64:
		if (tnr_direct_file(task, arguments[0])) {
			reader->start = arguments[1];
			reader->end = arguments[1] + arguments[2];
		}
		return true;
	/* Their addresses are in memory that may make this thread wait. */
	case SYS_readv:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_ioctl:
		return !tnr_direct_file(task, arguments[0]);
	default:
		return true;
	}
}

static void name_task(char task[static TASK_SIZE], uint32_t tid)
{
	snprintf(task, TASK_SIZE, "/proc/self/task/%u", tid);
}

static void follow(struct reader *reader, uint32_t tid, uint64_t cpu_time)
{
	char task[TASK_SIZE];
	uint64_t user_time;

	if (reader->asleep && cpu_time == reader->cpu_time) {
		reader->clear_at = readers.looked_at;
		return;
	}
	name_task(task, tid);
	reader->cpu_time = cpu_time;
	reader->asleep = find_buffer(reader, task);
	user_time = read_clock(USER_CLOCK(tid));
	if (reader->asleep) {
		reader->clear_at = readers.looked_at;
	} else if (user_time > reader->user_time) {
		reader->start = reader->end = 0;
		reader->clear_at =
			tnr_max(reader->clear_at, reader->sampled_at);
	}
	reader->user_time = user_time;
	reader->sampled_at = readers.looked_at;
}

static bool add_if_new(int folder tnr_unused, const char *name)
{
	const uint32_t tid = strtoul(name, NULL, 10);
	struct reader *reader;
	char task[TASK_SIZE];

	if (tnr_map_get(&readers.all, tid))
		return false;
	name_task(task, tid);
	reader = tnr_zalloc(sizeof(*reader));
	reader->exempt = tnr_task_is_named(task, "tnr-") ||
			 tnr_task_is_named(task, "iou-");
	tnr_map_put(&readers.all, tid, reader);
	return false;
}

/* The folder skips a thread when another exits, so only its clock tells its end. */
static void follow_all(void)
{
	readers.looked_at = tnr_now();
	readers.clear_at = UINT64_MAX;
	tnr_lines_walk("/proc/self/task", add_if_new);
	for (size_t i = readers.all.count; i--;) {
		struct reader *reader = readers.all.entries[i].value;
		const uint32_t tid = readers.all.entries[i].key;
		const uint64_t cpu_time = read_clock(CPU_CLOCK(tid));

		if (!cpu_time) {
			free(tnr_map_remove(&readers.all, tid));
		} else if (!reader->exempt) {
			follow(reader, tid, cpu_time);
			readers.clear_at =
				tnr_min(readers.clear_at, reader->clear_at);
		}
	}
}

void tnr_readers_look(bool may_be_open)
{
	if (!may_be_open && !readers.all.count)
		return;
	follow_all();
	readers.closed_at = may_be_open	      ? 0 :
			    readers.closed_at ?:
						readers.looked_at;
	if (may_be_open || tnr_readers_lag(readers.closed_at) ||
	    tnr_readers_name(0, UINT64_MAX))
		return;
	tnr_map_free_with_values(&readers.all);
	tnr_readers_init();
}

bool tnr_readers_name(uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < readers.all.count; i++) {
		const struct reader *reader = readers.all.entries[i].value;

		if (reader->start < end && reader->end > start)
			return true;
	}
	return false;
}

/* Where /proc refuses to show calls, a thread that sleeps would lag for ever. */
bool tnr_readers_lag(uint64_t time)
{
	return readers.clear_at < time &&
	       readers.looked_at < time + TNR_DISK_TIMEOUT;
}
