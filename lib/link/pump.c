// SPDX-License-Identifier: MIT
#include "lib/link/pump.h"
#include "lib/io/pace.h"
#include "lib/base/thread.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct stage {
	struct tnr_pump *pump;
	size_t (*turn)(void *context);
	struct tnr_thread thread;
};

struct tnr_pump {
	const struct tnr_pump_ops *ops;
	void *context;
	struct tnr_loop *loop;
	struct stage stages[TNR_PUMP_STAGES];
	unsigned int stage_count;

	/* The threads sleep until one of these two changes, under @lock. */
	unsigned int starts;
	atomic_bool ending;
	pthread_mutex_t lock;
	pthread_cond_t start;

	/* The loop's thread has started it, and not yet called stopped(). */
	bool started;
	/* Threads that are at work. The last to leave hands the context back. */
	atomic_uint running;
	_Atomic uint64_t bulk_at;

	/* An eventfd; and whether it has been written since the loop last woke. */
	int wake;
	atomic_bool signalled;
	struct tnr_op wake_poll;
};

static void wake_loop(struct tnr_pump *pump)
{
	if (!atomic_exchange(&pump->signalled, true))
		eventfd_write(pump->wake, 1);
}

static void woken(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_pump *pump = container_of(op, struct tnr_pump, wake_poll);
	eventfd_t count;

	eventfd_read(pump->wake, &count);
	pump->signalled = false;
	tnr_loop_poll(pump->loop, op, pump->wake, POLLIN);
	if (pump->started && !pump->running) {
		pump->started = false;
		pump->ops->stopped(pump->context);
	}
}

static void run(const struct stage *stage)
{
	struct tnr_pump *pump = stage->pump;

	while (!pump->ending && tnr_now() < pump->bulk_at + TNR_LINGER_TIME) {
		size_t moved = stage->turn(pump->context);

		if (moved >= TNR_PUMP_BUSY_SIZE)
			pump->bulk_at = tnr_now();
		if (moved)
			wake_loop(pump);
		else
			tnr_pace_yield();
	}
}

static void serve(void *argument)
{
	const struct stage *stage = argument;
	struct tnr_pump *pump = stage->pump;

	for (unsigned int starts = 0;; starts++) {
		pthread_mutex_lock(&pump->lock);
		while (pump->starts == starts && !pump->ending)
			pthread_cond_wait(&pump->start, &pump->lock);
		pthread_mutex_unlock(&pump->lock);
		if (pump->ending)
			return;

		pump->bulk_at = tnr_now();
		run(stage);
		if (!--pump->running)
			wake_loop(pump);
	}
}

static bool start_threads(struct tnr_pump *pump)
{
	for (int i = 0; i < TNR_PUMP_STAGES && pump->ops->stages[i]; i++) {
		struct stage *stage = &pump->stages[i];

		stage->pump = pump;
		stage->turn = pump->ops->stages[i];
		if (!tnr_thread_start(&stage->thread, serve, stage))
			return false;
		pump->stage_count++;
	}
	return true;
}

struct tnr_pump *tnr_pump_create(struct tnr_loop *loop,
				 const struct tnr_pump_ops *ops, void *context)
{
	int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct tnr_pump *pump;

	if (wake < 0)
		return NULL;
	pump = tnr_zalloc(sizeof(*pump));
	pump->ops = ops;
	pump->context = context;
	pump->loop = loop;
	pump->wake = wake;
	pthread_mutex_init(&pump->lock, NULL);
	pthread_cond_init(&pump->start, NULL);
	if (!start_threads(pump)) {
		tnr_pump_destroy(pump);
		return NULL;
	}
	pump->wake_poll.done = woken;
	tnr_loop_poll(loop, &pump->wake_poll, wake, POLLIN);
	return pump;
}

void tnr_pump_destroy(struct tnr_pump *pump)
{
	pthread_mutex_lock(&pump->lock);
	pump->ending = true;
	pthread_mutex_unlock(&pump->lock);
	pthread_cond_broadcast(&pump->start);
	while (pump->stage_count)
		pthread_join(pump->stages[--pump->stage_count].thread.id, NULL);
	tnr_loop_cancel(pump->loop, &pump->wake_poll);
	close(pump->wake);
	free(pump);
}

void tnr_pump_start(struct tnr_pump *pump)
{
	pump->started = true;
	pump->running = pump->stage_count;
	pthread_mutex_lock(&pump->lock);
	pump->starts++;
	pthread_mutex_unlock(&pump->lock);
	pthread_cond_broadcast(&pump->start);
}
