/* SPDX-License-Identifier: MIT */
/*
 * Threads that share one thread's work on many pages. A single core cannot
 * compare and copy memory as fast as a network carries it. They start at first
 * need, touch nothing but the pages, and sleep when the work stops coming.
 */
#ifndef TNR_CREW_H
#define TNR_CREW_H

#include "lib/util.h"

#include <pthread.h>
#include <stdatomic.h>

#define TNR_MAX_HELPERS 8

typedef void tnr_task(void *context, size_t index);

struct tnr_crew {
	unsigned int wanted, started;
	pthread_t threads[TNR_MAX_HELPERS];

	/*
	 * Published by the store to @unclaimed. They cannot change before
	 * @unfinished is 0, so whoever has claimed an item may read them.
	 */
	tnr_task *task;
	void *context;
	size_t count;
	atomic_size_t unclaimed;
	char own_line[64];
	atomic_size_t unfinished;

	/* A helper counts itself in, under @lock, before its last look. */
	pthread_mutex_t lock;
	pthread_cond_t wake;
	atomic_uint sleepers;
	atomic_bool stopping;
};

/* The number of helpers follows that of CPUs, unless TNR_HELPERS sets it. */
void tnr_crew_init(struct tnr_crew *crew);
void tnr_crew_destroy(struct tnr_crew *crew);

/* Calls @task for each index below @count, and returns when all are done. */
void tnr_crew_run(struct tnr_crew *crew, tnr_task *task, void *context,
		  size_t count);

struct tnr_page_copy {
	void *to;
	const void *from;
};

void tnr_crew_copy(struct tnr_crew *crew, struct tnr_page_copy *copies,
		   size_t count);

#endif
