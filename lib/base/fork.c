// SPDX-License-Identifier: MIT
#include "lib/base/fork.h"

#include <pthread.h>
#include <time.h>

/* Held across fork(), so that a child inherits none of the libraries' locks. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool held_for_fork;

/*
 * Another library's fork handler may be waiting for a GPU call, and so for the
 * thread that wants this lock. Going on without it beats that deadlock.
 */
static bool lock_patiently(void)
{
	struct timespec limit;

	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec++;
	return !pthread_mutex_timedlock(&fork_lock, &limit);
}

static void before_fork(void)
{
	held_for_fork = lock_patiently();
}

static void after_fork(void)
{
	tnr_fork_allow(held_for_fork);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

bool tnr_fork_defer(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	return lock_patiently();
}

void tnr_fork_allow(bool locked)
{
	if (locked)
		pthread_mutex_unlock(&fork_lock);
}
