/* SPDX-License-Identifier: MIT */
/*
 * Threads that share one thread's work on many pages. A single core cannot
 * compare and copy memory as fast as a network carries it. They start at first
 * need, touch nothing but the pages, and sleep when the work stops coming.
 *
 * Each thread has a stripe of the pages, which it takes first, so that a page
 * and its twin stay in one core's cache. Lines that move between cores take
 * several times as long.
 */
#ifndef TNR_HELPERS_H
#define TNR_HELPERS_H

#include "lib/io/pace.h"
#include "lib/base/thread.h"

#include <stdatomic.h>

typedef void tnr_task(void *context, size_t index);

struct tnr_stripe {
	char own_line[128];
	atomic_size_t untaken;
};

struct tnr_helpers {
	/* They touch the application's memory, and so fault as its threads do. */
	bool for_application;
	unsigned int wanted, started;
	struct tnr_thread threads[TNR_MAX_HELPERS];
	atomic_uint numbered;

	/*
	 * Published by the stores to @stripes. They cannot change before
	 * @unfinished is 0, so whoever has taken an item may read them.
	 */
	tnr_task *task;
	void *context;
	size_t count, first_page;
	/* Stored before the first task, and never again. */
	atomic_uint stripe_count;
	/* One for each thread; the caller's comes first. */
	struct tnr_stripe stripes[1 + TNR_MAX_HELPERS];
	char own_line[128];
	atomic_size_t unfinished;

	/* A helper counts itself in, under @lock, before its last look. */
	pthread_mutex_t lock;
	pthread_cond_t wake;
	atomic_uint sleepers;
	atomic_bool stopping;
};

void tnr_helpers_init(struct tnr_helpers *helpers);
void tnr_helpers_destroy(struct tnr_helpers *helpers);

/*
 * Calls @task for each index below @count, and returns when all are done. It is
 * fastest if they stand for adjacent pages, of which @page is the first.
 */
void tnr_helpers_run(struct tnr_helpers *helpers, tnr_task *task, void *context,
		     size_t count, const void *page);

struct tnr_page_copy {
	void *to;
	const void *from;
};

void tnr_helpers_copy(struct tnr_helpers *helpers, struct tnr_page_copy *copies,
		      size_t count, const void *page);

/* As memcpy(), of any size. */
void tnr_helpers_move(struct tnr_helpers *helpers, void *to, const void *from,
		      size_t size);

#endif
