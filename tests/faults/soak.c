// SPDX-License-Identifier: MIT
/*
 * For soak.sh: many processes come and go, and the daemons must end as they
 * were. It reads the same pids from the environment as faults.c.
 */
#include "tests/faults/census.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESSES 64
#define STARTS 1000
/* One in so many is killed at the end of its work, and so frees nothing. */
#define KILLED_SHARE 8

/* The allocator's caches differ a little from one calm moment to the next. */
#define SLACK_KIB 512
#define CALM_TIME (30 * TNR_SECOND)

/* A guest does not see gpud, and the preload port has no forwarder. */
#define for_each_daemon(i, pids)                      \
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) \
		if (pids[i])

/* How many processes have a context; shared with them all. */
static atomic_uint *arrivals;

static void __attribute__((noreturn)) work(unsigned int number)
{
	static const enum buffer_kind kinds[] = { BUFFER_PINNED, BUFFER_HEAP,
						  BUFFER_MANAGED };
	struct channel *channel = channel_open_first();
	struct buffer buffer = buffer_alloc(
		channel->context, kinds[number % ARRAY_SIZE(kinds)], 64 * KIB);
	struct buffer copy =
		buffer_alloc(channel->context, BUFFER_PINNED, buffer.size);

	/* The first ones wait for each other, so the full number is certain. */
	for (++*arrivals; *arrivals < PROCESSES;)
		case_sleep(100);

	pattern_fill(buffer.bytes, buffer.size, number);
	push_copy(channel, copy.bytes, buffer.bytes, buffer.size);
	push_fill(channel, buffer.bytes, buffer.size, ~number);
	/* So many spinning at once would leave a small machine no time. */
	channel_finish_asleep(channel, context_open_event(channel->context));
	CHECK(pattern_holds(copy.bytes, copy.size, number));
	CHECK(pattern_holds(buffer.bytes, buffer.size, ~number));
	if (number % KILLED_SHARE == 0)
		raise(SIGKILL);
	exit(EXIT_SUCCESS);
}

static void reap(void)
{
	int status;

	CHECK(wait(&status) > 0);
	CHECK(!status || status == SIGKILL);
}

static void run_processes(unsigned int starts)
{
	*arrivals = 0;
	for (unsigned int number = 0; number < starts; number++) {
		pid_t child;

		if (number >= PROCESSES)
			reap();
		child = fork();
		CHECK(child >= 0);
		if (!child)
			work(number);
	}
	for (unsigned int left = PROCESSES; left--;)
		reap();
}

/* Sessions and workers end a little after their processes. */
static struct census await_calm(const char *name, pid_t pid,
				const struct census *calm)
{
	uint64_t deadline = tnr_now() + CALM_TIME;
	struct census now;

	for (;; case_sleep(100)) {
		now = census_of(pid);
		if (tnr_now() > deadline ||
		    (now.descriptors <= calm->descriptors &&
		     now.threads <= calm->threads &&
		     now.children <= calm->children))
			break;
	}
	case_note("%s: %ld descriptors, %ld threads, %ld children, %ld KiB",
		  name, now.descriptors, now.threads, now.children,
		  now.anonymous_kib);
	CHECK_THAT(now.descriptors, <=, calm->descriptors);
	CHECK_THAT(now.threads, <=, calm->threads);
	CHECK_THAT(now.children, <=, calm->children);
	return now;
}

static void soak(int variant tnr_unused)
{
	static const char *const names[] = { "gpud", "forwarder" };
	const pid_t pids[] = { census_named_pid("TNR_GPUD_PID"),
			       census_named_pid("TNR_FORWARDER_PID") };
	struct census calm[ARRAY_SIZE(pids)];
	uint64_t free_memory;

	arrivals = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(arrivals != MAP_FAILED);
	for_each_daemon(i, pids) calm[i] = census_of(pids[i]);
	free_memory = census_free_gpu_memory();

	/* Memory counts from after the first full house, which sizes the heaps. */
	run_processes(2 * PROCESSES);
	for_each_daemon(i, pids)
		calm[i] = await_calm(names[i], pids[i], &calm[i]);
	run_processes(case_rounds(STARTS));
	for_each_daemon(i, pids) CHECK_THAT(
		await_calm(names[i], pids[i], &calm[i]).anonymous_kib, <=,
		calm[i].anonymous_kib + SLACK_KIB);
	CHECK_EQUAL(census_free_gpu_memory(), free_memory);
}

const struct test_case test_cases[] = { { "soak", soak, 0 }, {} };
