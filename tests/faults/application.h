/* SPDX-License-Identifier: MIT */
/* A process that keeps doing one thing with the GPU, and checks each result. */
#ifndef FAULTS_APPLICATION_H
#define FAULTS_APPLICATION_H

#include "tests/client/client.h"

#include <semaphore.h>

enum activity {
	IDLE,
	IN_CALL,
	IN_COPY,
	IN_SYNC,
	ACTIVITIES
};

/* Its exit status. A wrong value, or the wrong error, ends it as any test. */
#define EXIT_GPU_LOST 10
#define EXIT_SIGBUS 11

/* In memory that it shares with the test. */
struct application {
	enum activity activity;
	size_t copy_size;
	/* The test's orders. After @stop it makes sure that the GPU works. */
	sem_t go;
	atomic_bool stop;
	/* It has a context; it is at its activity. */
	atomic_bool ready, busy;
	/* When it heard that the GPU is lost. */
	_Atomic uint64_t told;
};

void application_run(struct application *shared) __attribute__((noreturn));

#endif
