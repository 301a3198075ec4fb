// SPDX-License-Identifier: MIT
/*
 * For ports/faults.sh: each fault meets an application in each activity. Most
 * of that is waiting, so the trials of one case all run at once.
 *
 * TNR_RELAY_FOLDER	where the fault relay takes its orders
 * TNR_GPUD_PID		the listener, whose children are the workers
 * TNR_FORWARDER_PID	with the module port
 */
#include "tests/faults/application.h"
#include "tests/faults/census.h"
#include "tests/faults/relay.h"
#include "uapi/tnr_wire.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* As the script has set it. */
#define HOLD_SECONDS 2
/* The promises of docs/failures.md. */
#define ERROR_TIME ((15 + HOLD_SECONDS) * TNR_SECOND)
#define FREE_TIME ((30 + HOLD_SECONDS) * TNR_SECOND)
/* For what promises no time. */
#define PATIENCE (120 * TNR_SECOND)

#define MAX_TRIALS 40
#define EVERY_ACTIVITY ((1U << ACTIVITIES) - 1)

enum target {
	LINK,
	APPLICATION,
	STOP,
	WORKER,
	GPUD,
	FORWARDER
};

struct fault {
	const char *name;
	enum target target;
	enum relay_fault order;
	/* Nothing may be lost. The application carries on for @seconds. */
	bool harmless;
	unsigned int seconds, activities;
	/* It comes before the activity, which then has one round of this size. */
	size_t copy_size;
};

struct trial {
	const struct fault *fault;
	struct application application;
	pid_t pid, worker;
	int status;
	/* When the fault came, the application ended, and the worker did. */
	uint64_t struck, ended, freed;
};

static const struct fault single_faults[] = {
	{ "application killed", .target = APPLICATION },
	{ "worker killed", .target = WORKER },
	{ "reset", .order = RELAY_RESET, .harmless = true, .seconds = 1 },
	{ "black hole", .order = RELAY_BLACK_HOLE, .harmless = true,
	  .seconds = 1 },
	{ "out of reach", .order = RELAY_GONE },
	{ "stopped", .target = STOP, .harmless = true,
	  .seconds = TNR_SERVER_PATIENCE_SECONDS + HOLD_SECONDS + 3 },
	{ "stall", .order = RELAY_STALL, .harmless = true,
	  .seconds = RELAY_STALL_SECONDS + 1 },
	{ "idle flows dropped", .order = RELAY_DROP_IDLE, .harmless = true,
	  .seconds = 2 * RELAY_IDLE_SECONDS,
	  .activities = 1 << IDLE | 1 << IN_SYNC },
	{ "one byte at a time", .order = RELAY_DRIBBLE, .harmless = true,
	  .activities = 1 << IN_COPY, .copy_size = PAGE },
	/* More than the sockets hold, and than a link queues before it pauses. */
	{ "slow reader", .order = RELAY_SLOW, .harmless = true,
	  .activities = 1 << IN_COPY, .copy_size = 12 * MIB },
	{}
};

static const struct fault *const fault_lists[] = {
	[LINK] = single_faults,
	[GPUD] = (struct fault[]){ { "gpud killed", .target = GPUD,
				     .harmless = true, .seconds = 1 },
				   {} },
	[FORWARDER] =
		(struct fault[]){ { "forwarder killed", .target = FORWARDER,
				    .harmless = true, .seconds = 1 },
				  {} },
};

static const char *const activity_names[] = {
	[IDLE] = "while idle",
	[IN_CALL] = "in an ioctl",
	[IN_COPY] = "in a bulk copy",
	[IN_SYNC] = "in a sync",
};

static struct trial *trials;
static unsigned int trial_count;

#define for_each_trial(trial)                                            \
	for (struct trial *trial = trials; trial < trials + trial_count; \
	     trial++)

static void await(const atomic_bool *flag, const struct trial *trial)
{
	while (!*flag) {
		CHECK(census_is_alive(trial->pid));
		case_sleep(20);
	}
}

static void start_trial(const struct fault *fault, enum activity activity)
{
	struct trial *trial = &trials[trial_count++];
	pid_t child;

	CHECK_THAT(trial_count, <=, MAX_TRIALS);
	trial->fault = fault;
	trial->application.activity = activity;
	trial->application.copy_size = fault->copy_size ?: 512 * KIB;
	/* Both ports have the same link, and an emulated CPU copies slowly. */
	if (census_named_pid("TNR_FORWARDER_PID"))
		trial->application.copy_size =
			tnr_min(trial->application.copy_size, 2 * MIB);
	sem_init(&trial->application.go, true, 0);
	child = fork();
	CHECK(child >= 0);
	if (!child)
		application_run(&trial->application);
	trial->pid = child;
	await(&trial->application.ready, trial);
	trial->worker = census_newest_child(census_named_pid("TNR_GPUD_PID"));
}

static void order_relay(const struct trial *trial)
{
	char path[4096], order = trial->fault->order;
	int fd;

	snprintf(path, sizeof(path), "%s/%d", getenv("TNR_RELAY_FOLDER"),
		 trial->pid);
	fd = open(path, O_WRONLY | O_NONBLOCK);
	CHECK_EQUAL(write(fd, &order, 1), 1);
	close(fd);
}

static void strike(struct trial *trial)
{
	enum target target = trial->fault->target;

	/* One kill serves all the trials of a daemon. */
	trial->struck = target >= GPUD && trial != trials ? trials->struck :
							    tnr_now();
	if (target == LINK)
		order_relay(trial);
	else if (target == APPLICATION)
		CHECK(!kill(trial->pid, SIGKILL));
	else if (target == STOP)
		CHECK(!kill(trial->pid, SIGSTOP));
	else if (target == WORKER)
		CHECK(!kill(trial->worker, SIGKILL));
	else if (trial == trials)
		CHECK(!kill(census_named_pid(target == GPUD ?
						     "TNR_GPUD_PID" :
						     "TNR_FORWARDER_PID"),
			    SIGKILL));
}

/* One by one where that can be, so that few copies compete for the CPUs. */
static void strike_all(bool at_once)
{
	for_each_trial(trial)
	{
		if (trial->fault->copy_size) {
			strike(trial);
			trial->application.stop = true;
		}
		sem_post(&trial->application.go);
		if (trial->fault->copy_size)
			continue;
		await(&trial->application.busy, trial);
		case_sleep(case_random() % 50);
		if (!at_once)
			strike(trial);
	}
	for_each_trial(trial) if (at_once) strike(trial);
}

/* Returns whether there is more to wait for. */
static bool observe(struct trial *trial)
{
	const struct fault *fault = trial->fault;
	uint64_t now = tnr_now();

	if (fault->harmless &&
	    now > trial->struck + fault->seconds * TNR_SECOND &&
	    !trial->application.stop) {
		trial->application.stop = true;
		kill(trial->pid, SIGCONT);
	}
	if (!trial->ended && waitpid(trial->pid, &trial->status, WNOHANG) > 0)
		trial->ended = now;
	if (!trial->freed && !census_is_alive(trial->worker))
		trial->freed = now;
	return (!trial->ended || !trial->freed) &&
	       now < trial->struck + (fault->harmless ? PATIENCE : FREE_TIME);
}

static const char *find_complaint(const struct trial *trial)
{
	int status = trial->status;

	if (!trial->ended)
		return "the application hangs";
	if (!trial->freed)
		return "the worker stays";
	if (trial->fault->harmless)
		return status ? "the application came to harm" : NULL;
	if (trial->application.told && trial->application.told < trial->struck)
		return "the GPU was lost before the fault";
	if (trial->application.told > trial->struck + ERROR_TIME)
		return "the error came late";
	if (trial->fault->target == APPLICATION)
		return status == SIGKILL ? NULL : "it failed before the fault";
	if (WEXITSTATUS(status) != EXIT_GPU_LOST &&
	    WEXITSTATUS(status) != EXIT_SIGBUS)
		return "the application was not told as it should be";
	return NULL;
}

static bool judge(const struct trial *trial)
{
	const char *complaint = find_complaint(trial);

	if (!trial->ended)
		kill(trial->pid, SIGKILL);
	if (complaint)
		case_note("%s; wait status %#x", complaint, trial->status);
	else if (trial->application.told)
		case_note("%s after %llu ms, freed within %llu ms",
			  WEXITSTATUS(trial->status) == EXIT_SIGBUS ? "SIGBUS" :
								      "error",
			  (trial->application.told - trial->struck) / TNR_MS,
			  (trial->freed - trial->struck) / TNR_MS);
	dprintf(STDOUT_FILENO, "%sok %s %s\n", complaint ? "not " : "",
		trial->fault->name,
		activity_names[trial->application.activity]);
	return !complaint;
}

static void run_trials(int target)
{
	uint64_t free_memory = census_free_gpu_memory();
	bool waiting = true, passed = true;

	trials = mmap(NULL, MAX_TRIALS * sizeof(*trials),
		      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	CHECK(trials != MAP_FAILED);
	for (const struct fault *fault = fault_lists[target]; fault->name;
	     fault++)
		for (int activity = 0; activity < ACTIVITIES; activity++)
			if ((fault->activities ?: EVERY_ACTIVITY) >> activity &
			    1)
				start_trial(fault, activity);
	CHECK_THAT(census_free_gpu_memory(), <, free_memory);

	strike_all(target != LINK);
	while (waiting) {
		case_sleep(200);
		waiting = false;
		for_each_trial(trial) waiting |= observe(trial);
	}
	for_each_trial(trial) passed &= judge(trial);
	CHECK(passed);
	if (target == LINK)
		CHECK_EQUAL(census_free_gpu_memory(), free_memory);
}

const struct test_case test_cases[] = {
	{ "single processes, and all their memory is free", run_trials, LINK },
	{ "gpud", run_trials, GPUD },
	{ "forwarder", run_trials, FORWARDER },
	{}
};
