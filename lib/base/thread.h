/* SPDX-License-Identifier: MIT */
/* Threads of our own, which under the preload port live in the application. */
#ifndef TNR_THREAD_H
#define TNR_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* This model never allocates, and a preloaded library may use it. */
#define tnr_thread_local __thread __attribute__((tls_model("initial-exec")))

/* The preload port's hooks hand such a thread's calls straight to libc. */
extern tnr_thread_local bool tnr_thread_is_ours;

struct tnr_thread {
	pthread_t id;
	void (*run)(void *argument);
	void *argument;
};

/* With a small stack, and only the signals that it causes. Returns if it could. */
bool tnr_thread_start(struct tnr_thread *thread, void (*run)(void *argument),
		      void *argument);

#endif
