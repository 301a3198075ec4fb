// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "forwarder/module/threads.h"

struct thread {
	const char *name;
	void (*run)(void *argument);
	void *argument;
};

static int stop_fd;

/* Guards the count. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static unsigned int running;

int tnr_threads_init(void)
{
	stop_fd = eventfd(0, EFD_CLOEXEC);
	return stop_fd < 0 ? -errno : 0;
}

int tnr_threads_stop_fd(void)
{
	return stop_fd;
}

static void *thread_main(void *argument)
{
	struct thread *thread = argument;

	pthread_setname_np(pthread_self(), thread->name);
	thread->run(thread->argument);
	free(thread);

	pthread_mutex_lock(&lock);
	running--;
	pthread_cond_signal(&ended);
	pthread_mutex_unlock(&lock);
	return NULL;
}

int tnr_thread_start(const char *name, void (*run)(void *argument),
		     void *argument)
{
	struct thread *thread = tnr_zalloc(sizeof(*thread));
	pthread_t id;
	int error;

	*thread = (struct thread){ name, run, argument };
	pthread_mutex_lock(&lock);
	error = pthread_create(&id, NULL, thread_main, thread);
	if (error) {
		free(thread);
	} else {
		pthread_detach(id);
		running++;
	}
	pthread_mutex_unlock(&lock);
	return -error;
}

bool tnr_threads_stop(unsigned int seconds)
{
	struct timespec deadline;
	int error = 0;

	eventfd_write(stop_fd, 1);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += seconds;

	pthread_mutex_lock(&lock);
	while (running && !error)
		error = pthread_cond_clockwait(&ended, &lock, CLOCK_MONOTONIC,
					       &deadline);
	pthread_mutex_unlock(&lock);
	return !error;
}
