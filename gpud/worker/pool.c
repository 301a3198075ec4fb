// SPDX-License-Identifier: MIT
#include "gpud/worker/pool.h"
#include "lib/base/log.h"
#include "lib/io/pace.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

static void woken(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_pool *pool = container_of(op, struct tnr_pool, wake_poll);
	eventfd_t count;

	eventfd_read(pool->wake, &count);
	tnr_loop_poll(pool->loop, op, pool->wake, POLLIN);
}

int tnr_pool_init(struct tnr_pool *pool, struct tnr_loop *loop)
{
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->work, NULL);
	STAILQ_INIT(&pool->waiting);
	STAILQ_INIT(&pool->done);
	pool->crowded = tnr_pace_crowded();
	pool->loop = loop;
	pool->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (pool->wake < 0)
		return -errno;
	pool->wake_poll.done = woken;
	tnr_loop_poll(loop, &pool->wake_poll, pool->wake, POLLIN);
	return 0;
}

/* Called, and returns, with the lock held. */
static void spin_for_work(struct tnr_pool *pool)
{
	uint64_t end = tnr_now() + TNR_JOB_SPIN_TIME;

	pool->spinner = true;
	pthread_mutex_unlock(&pool->lock);
	while (!pool->waiting_count && tnr_now() < end)
		__builtin_ia32_pause();
	/* Whoever brought the work is about to unlock: not worth a sleep. */
	while (pthread_mutex_trylock(&pool->lock))
		__builtin_ia32_pause();
	pool->spinner = false;
}

static struct tnr_job *take_job(struct tnr_pool *pool)
{
	struct tnr_job *job;

	if (!pool->spinner && !pool->crowded)
		spin_for_work(pool);
	while (!pool->waiting_count)
		pthread_cond_wait(&pool->work, &pool->lock);

	job = STAILQ_FIRST(&pool->waiting);
	STAILQ_REMOVE_HEAD(&pool->waiting, entry);
	pool->waiting_count--;
	pool->idle_threads--;
	return job;
}

static void run_jobs(void *argument)
{
	struct tnr_pool *pool = argument;

	for (;;) {
		struct tnr_job *job;

		pthread_mutex_lock(&pool->lock);
		job = take_job(pool);
		pthread_mutex_unlock(&pool->lock);

		job->run(job);

		pthread_mutex_lock(&pool->lock);
		pool->idle_threads++;
		pthread_mutex_unlock(&pool->lock);
		tnr_pool_finish(pool, job);
	}
}

static void add_thread(struct tnr_pool *pool)
{
	if (tnr_thread_start(&pool->threads[pool->started], run_jobs, pool)) {
		pool->started++;
		pool->idle_threads++;
	} else if (!pool->started) {
		tnr_log("cannot start a thread");
		_Exit(EXIT_FAILURE);
	}
}

void tnr_pool_run(struct tnr_pool *pool, struct tnr_job *job)
{
	pthread_mutex_lock(&pool->lock);
	STAILQ_INSERT_TAIL(&pool->waiting, job, entry);
	if (++pool->waiting_count > pool->idle_threads &&
	    pool->started < ARRAY_SIZE(pool->threads))
		add_thread(pool);
	if (pool->waiting_count > pool->spinner)
		pthread_cond_signal(&pool->work);
	pthread_mutex_unlock(&pool->lock);
}

void tnr_pool_finish(struct tnr_pool *pool, struct tnr_job *job)
{
	pthread_mutex_lock(&pool->lock);
	STAILQ_INSERT_TAIL(&pool->done, job, entry);
	pthread_mutex_unlock(&pool->lock);
	pool->any_done = true;
	eventfd_write(pool->wake, 1);
}

bool tnr_pool_collect(struct tnr_pool *pool, struct tnr_jobs *jobs)
{
	STAILQ_INIT(jobs);
	if (!pool->any_done)
		return false;
	pool->any_done = false;
	pthread_mutex_lock(&pool->lock);
	STAILQ_CONCAT(jobs, &pool->done);
	pthread_mutex_unlock(&pool->lock);
	return !STAILQ_EMPTY(jobs);
}
