/* SPDX-License-Identifier: MIT */
/*
 * What we use of glibc that 2.28 lacks. "make dist" includes this first in every
 * file, and links glibc.c in. Other builds use the system's own.
 */
#ifndef TNR_PORTABLE_GLIBC_H
#define TNR_PORTABLE_GLIBC_H

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#define MREMAP_DONTUNMAP 4

/* Under names of ours, since the preload library exports hooks under some of these. */
#define gettid() tnr_glibc_gettid()
#define close_range(...) tnr_glibc_close_range(__VA_ARGS__)
#define pthread_attr_setsigmask_np(...) tnr_glibc_set_mask(__VA_ARGS__)
#define pthread_create(...) tnr_glibc_create_thread(__VA_ARGS__)

/* A step of the wall clock during one of these waits moves its end. */
#define pthread_clockjoin_np(thread, result, clock, end) \
	pthread_timedjoin_np(thread, result, TNR_ON_WALL_CLOCK(clock, end))
#define pthread_cond_clockwait(condition, mutex, clock, end) \
	pthread_cond_timedwait(condition, mutex, TNR_ON_WALL_CLOCK(clock, end))
#define sem_clockwait(semaphore, clock, end) \
	sem_timedwait(semaphore, TNR_ON_WALL_CLOCK(clock, end))
#define TNR_ON_WALL_CLOCK(clock, end) \
	tnr_glibc_convert_time(&(struct timespec){ 0 }, clock, end)

pid_t tnr_glibc_gettid(void);
int tnr_glibc_close_range(unsigned int first, unsigned int last, int flags);
/* The mask applies to the caller's next thread with these attributes. */
int tnr_glibc_set_mask(pthread_attr_t *attributes, const sigset_t *mask);
int tnr_glibc_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
			    void *(*run)(void *), void *argument);
struct timespec *tnr_glibc_convert_time(struct timespec *wall, clockid_t clock,
					const struct timespec *time);

#endif
