/* SPDX-License-Identifier: MIT */
/* Threads for calls that may block. There is one for each job under way. */
#ifndef TNR_POOL_H
#define TNR_POOL_H

#include "lib/io/loop.h"
#include "lib/base/thread.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define TNR_POOL_THREADS 256

struct tnr_job {
	STAILQ_ENTRY(tnr_job) entry;
	void (*run)(struct tnr_job *job);
};

STAILQ_HEAD(tnr_jobs, tnr_job);

struct tnr_pool {
	/* Guards the lists and the counts. The atomics may be read without. */
	pthread_mutex_t lock;
	pthread_cond_t work;
	struct tnr_jobs waiting, done;
	atomic_uint waiting_count;
	atomic_bool any_done;
	unsigned int started, idle_threads;
	bool spinner, crowded;
	struct tnr_thread threads[TNR_POOL_THREADS];

	/* Wakes the main thread. */
	struct tnr_loop *loop;
	int wake;
	struct tnr_op wake_poll;
};

int tnr_pool_init(struct tnr_pool *pool, struct tnr_loop *loop);
void tnr_pool_run(struct tnr_pool *pool, struct tnr_job *job);
/* Hands back a job that needs no thread, as if it had run. */
void tnr_pool_finish(struct tnr_pool *pool, struct tnr_job *job);
/* Moves the jobs that have run to @jobs. Returns whether there were any. */
bool tnr_pool_collect(struct tnr_pool *pool, struct tnr_jobs *jobs);

#endif
