// SPDX-License-Identifier: MIT
#include "lib/base/thread.h"

#include <signal.h>

#define STACK_SIZE (256UL << 10)

tnr_thread_local bool tnr_thread_is_ours;

static void *begin(void *argument)
{
	const struct tnr_thread *thread = argument;

	tnr_thread_is_ours = true;
	thread->run(thread->argument);
	return NULL;
}

bool tnr_thread_start(struct tnr_thread *thread, void (*run)(void *argument),
		      void *argument)
{
	pthread_attr_t attributes;
	sigset_t blocked;
	int error;

	thread->run = run;
	thread->argument = argument;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSYS);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &blocked);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	error = pthread_create(&thread->id, &attributes, begin, thread);
	pthread_attr_destroy(&attributes);
	return !error;
}
