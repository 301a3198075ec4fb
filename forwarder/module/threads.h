/* SPDX-License-Identifier: MIT */
/* The forwarder's threads, and how they are all ended. */
#ifndef TNR_MODULE_THREADS_H
#define TNR_MODULE_THREADS_H

#include "lib/util.h"

/* Those that return an int return 0 or a negative errno. */
int tnr_threads_init(void);
int tnr_thread_start(const char *name, void (*run)(void *argument),
		     void *argument);

/* Becomes readable, and stays so, when the threads are to end. */
int tnr_threads_stop_fd(void);

/* Tells them, and waits up to @seconds. Returns whether all have ended. */
bool tnr_threads_stop(unsigned int seconds);

#endif
