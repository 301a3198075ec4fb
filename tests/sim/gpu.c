/* SPDX-License-Identifier: MIT */
/* The thread that plays the GPUs for one worker, and their registers. */
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/sim/sim.h"

#define USERMODE_SIZE 0x10000
#define BUS_LATENCY (2 * TNR_US)

/* Test machines have few cores, and the worker and its client need them. */
#define WORK_BETWEEN_RESTS (100 * TNR_US)
#define SPIN_BEFORE_NAPS (2 * TNR_MS)
#define SHORTEST_NAP (10 * TNR_US)
#define LONGEST_NAP (1 * TNR_MS)

/* Each starts with its class, as the real one does, and then its GPU. */
static struct sim_memory registers[TNR_MAX_GPUS];
static struct sim_view registers_views[TNR_MAX_GPUS];
static sem_t doorbell;

const struct sim_memory *sim_gpu_registers(unsigned int gpu)
{
	return &registers[gpu];
}

unsigned int sim_gpu_of_registers(const void *usermode)
{
	if (tnr_get32(usermode, 0) != CLASS_USERMODE)
		sim_die("%p is not a usermode region", usermode);
	return tnr_get32(usermode, 4);
}

void sim_gpu_count_error(unsigned int gpu)
{
	__atomic_add_fetch(
		(uint32_t *)(registers_views[gpu].bytes + NV_USERMODE_ERRORS),
		1, __ATOMIC_RELEASE);
}

/* The time between seeing a word of the host's change and the next read. */
void sim_gpu_cross_bus(void)
{
	uint64_t end = tnr_now() + BUS_LATENCY;

	while (tnr_now() < end)
		__builtin_ia32_pause();
}

void sim_gpu_wake(void)
{
	sem_post(&doorbell);
}

static void nap(uint64_t duration)
{
	uint64_t end = tnr_now() + duration;
	struct timespec deadline = { end / TNR_SECOND, end % TNR_SECOND };

	sem_clockwait(&doorbell, CLOCK_MONOTONIC, &deadline);
}

/*
 * The end of a nap preempts the worker at a random point. That shows races even
 * where the two threads never run side by side, as on a busy GPU host.
 */
static void rest(uint64_t waited)
{
	if (waited < SPIN_BEFORE_NAPS && !sim_host->preempt)
		sched_yield();
	else
		nap(SHORTEST_NAP + tnr_min(waited / 32, LONGEST_NAP));
}

static void *run_gpu(void *argument tnr_unused)
{
	uint64_t worked_at = 0, woke_at = 0;

	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		enum sim_step step;
		uint64_t now;

		/* A ring from here on leaves a post, and so ends any sleep. */
		while (!sem_trywait(&doorbell))
			continue;
		sim_lock_worker_last();
		step = sim_channels_step();
		sim_unlock_worker();

		now = tnr_now();
		if (step == SIM_STEP_BUSY)
			worked_at = now;
		if (step == SIM_STEP_BUSY && now - woke_at < WORK_BETWEEN_RESTS)
			continue;

		if (step == SIM_STEP_DONE)
			sem_wait(&doorbell);
		else
			rest(now - worked_at);
		woke_at = tnr_now();
	}
	return NULL;
}

int sim_gpu_start(void)
{
	sigset_t all, before;
	pthread_t thread;
	int error;

	for (unsigned int gpu = 0; gpu < sim_host->gpu_count; gpu++) {
		struct sim_view *view = &registers_views[gpu];

		registers[gpu] =
			sim_memory_create(SIM_MEMORY_REGISTERS, USERMODE_SIZE);
		error = sim_view_open(view, &registers[gpu], 0, USERMODE_SIZE,
				      NULL);
		if (error)
			return error;
		tnr_put32(view->bytes, 0, CLASS_USERMODE);
		tnr_put32(view->bytes, 4, gpu);
	}
	sem_init(&doorbell, 0, 0);

	/* Signals are for the worker's own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&thread, NULL, run_gpu, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -error;
}
