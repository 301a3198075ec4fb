/* SPDX-License-Identifier: MIT */
/* Invariant 6: an idle process costs no CPU, and still misses nothing. */
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/client/client.h"

/* Longer than anything spins, and than a lease lasts. */
#define LONG_IDLE_MS 1200

/* Far from both a sleeping loop, and one that spins or has a short timer. */
#define WINDOW_MS 500
#define MOST_SLEEPS 40
#define MOST_CPU_US 40000
#define MOST_WINDOWS 16
/* Naps that grow longer and longer, while pages are still watched. */
#define SLEEPS_TO_SETTLE 1500

struct effort {
	uint64_t sleeps, cpu_microseconds;
};

static uint64_t sleeps_of_thread(const char *status_path)
{
	FILE *status = fopen(status_path, "r");
	unsigned long sleeps = 0;
	char line[200];

	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "voluntary_ctxt_switches:", 24))
			sleeps = strtoul(line + 24, NULL, 10);
	fclose(status);
	return sleeps;
}

/* The forwarder's newest child; or under the preload port, this process. */
static pid_t find_session(void)
{
	const char *daemon = getenv("TNR_FORWARDER_PID");
	char path[64];
	FILE *children;
	pid_t pid = 0;

	if (!daemon)
		return getpid();
	snprintf(path, sizeof(path), "/proc/%s/task/%s/children", daemon,
		 daemon);
	children = fopen(path, "r");
	CHECK(children);
	while (fscanf(children, "%d", &pid) == 1)
		continue;
	fclose(children);
	CHECK(pid);
	return pid;
}

static struct effort effort_of_forwarder(void)
{
	pid_t pid = find_session();
	struct effort effort = { 0 };
	struct timespec time;
	char pattern[40];
	clockid_t clock;
	glob_t threads;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/status", pid);
	CHECK(!glob(pattern, 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++)
		effort.sleeps += sleeps_of_thread(threads.gl_pathv[i]);
	globfree(&threads);

	CHECK(!clock_getcpuclockid(pid, &clock) &&
	      !clock_gettime(clock, &time));
	effort.cpu_microseconds = time.tv_sec * 1000000 + time.tv_nsec / 1000;
	return effort;
}

/* Returns how many windows that took. */
static int wait_for_quiet_forwarder(void)
{
	int64_t sleeps = 0, cpu = 0;

	for (int windows = 1; windows <= MOST_WINDOWS; windows++) {
		struct effort before = effort_of_forwarder(), after;

		case_sleep(WINDOW_MS);
		after = effort_of_forwarder();
		sleeps = after.sleeps - before.sleeps;
		cpu = after.cpu_microseconds - before.cpu_microseconds;
		if (sleeps <= MOST_SLEEPS && cpu <= MOST_CPU_US)
			return windows;
	}
	FAIL("in %d ms the forwarder still wakes %ld times and runs for %ld us",
	     WINDOW_MS, sleeps, cpu);
}

static void falls_asleep(int kind)
{
	struct channel *channel = channel_open_first();
	struct context *context = channel->context;
	struct buffer buffer = buffer_alloc(context, kind, 16 * PAGE);
	struct sim_usage before, after;
	int windows;

	pattern_fill(buffer.bytes, buffer.size, 1);
	push_fill(channel, buffer.bytes, PAGE, 2);
	channel_finish_asleep(channel, context_open_event(context));
	CHECK(pattern_holds(buffer.bytes, PAGE, 2));

	/* Asking wakes the worker, so its counts include the way to sleep. */
	before = context_usage(context);
	windows = wait_for_quiet_forwarder() + 1;
	case_sleep(WINDOW_MS);
	after = context_usage(context);
	CHECK_THAT(after.sleeps - before.sleeps, <=,
		   SLEEPS_TO_SETTLE + windows * MOST_SLEEPS);
	CHECK_THAT(after.cpu_microseconds - before.cpu_microseconds, <=,
		   windows * MOST_CPU_US);
}

/* The pauses meet each stage of falling asleep. */
static void launch_after_idle(int variant tnr_unused)
{
	struct channel *channel = channel_open_first();
	int event = context_open_event(channel->context);

	for (unsigned int idle = 1; idle <= LONG_IDLE_MS; idle *= 4) {
		case_sleep(idle);
		channel_finish_asleep(channel, event);
	}
}

/* After the store the CPU only sleeps, so no later fault can announce it. */
static void cpu_store_after_idle(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer gate = buffer_alloc(channel->context, kind, PAGE);
	struct pollfd wait = { .fd = context_open_event(channel->context),
			       .events = POLLIN };

	store64(gate.bytes, 1);
	push_acquire(channel, gate.bytes, 2);
	push_interrupt(channel);
	channel_submit(channel);
	case_sleep(LONG_IDLE_MS);

	store64(gate.bytes, 2);
	CHECK_EQUAL(poll(&wait, 1, -1), 1);
}

/* The channel stays busy, so no completion announces the store. */
static void gpu_store_after_idle(int kind)
{
	struct channel *channel = channel_open_first();
	struct buffer words = buffer_alloc(channel->context, kind, PAGE);

	push_launch(channel,
		    &(struct sim_launch){ .kernel = SIM_KERNEL_SLEEP,
					  .value = LONG_IDLE_MS * TNR_MS });
	push_release(channel, words.bytes, 1, 0);
	push_acquire(channel, words.bytes + 8, 1);
	channel_submit(channel);

	while (!load64(words.bytes))
		case_sleep(5);
	store64(words.bytes + 8, 1);
	channel_finish(channel);
}

const struct test_case test_cases[] = {
	{ "quiet-pinned", falls_asleep, BUFFER_PINNED },
	{ "quiet-heap", falls_asleep, BUFFER_HEAP },
	{ "launch", launch_after_idle, 0 },
	{ "cpu-store-pinned", cpu_store_after_idle, BUFFER_PINNED },
	{ "cpu-store-heap", cpu_store_after_idle, BUFFER_HEAP },
	{ "gpu-store-pinned", gpu_store_after_idle, BUFFER_PINNED },
	{ "gpu-store-heap", gpu_store_after_idle, BUFFER_HEAP },
	{ 0 },
};
