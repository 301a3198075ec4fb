/* SPDX-License-Identifier: MIT */
/* A worker's dealings with the listener, which may go and be replaced. */
#ifndef TNR_CONTROL_H
#define TNR_CONTROL_H

#include "gpud/setup.h"
#include "lib/io/loop.h"

#include <pthread.h>

struct tnr_worker;

struct tnr_control {
	/* Guards the next three. Never held while waiting. */
	pthread_mutex_t lock;
	/* -1 while there is no listener. Only the main thread changes it. */
	int socket;
	/* Counts the listeners. Each has booked all of @paid. */
	unsigned int listeners;
	struct tnr_cost paid;

	/* Constant: how long a request waits for a listener, and its user. */
	uint64_t patience;
	uid_t user;

	/* The rest is the main thread's. */
	int fds[TNR_SETUP_FDS];
	struct tnr_op poll, door_poll;
};

/* Before the sandbox. */
void tnr_control_init(struct tnr_control *control, int socket);
/* From now on the worker follows orders, and lets a new listener in. */
void tnr_control_start(struct tnr_worker *worker);

/*
 * From a job, since these wait for a listener if there is none. The first returns
 * the answer's size, or 0; and sets *@fd, unless that is NULL.
 */
size_t tnr_control_ask(struct tnr_control *control,
		       const struct tnr_broker_request *request, void *answer,
		       size_t size, int *fd);
bool tnr_control_agrees(struct tnr_control *control,
			const struct tnr_broker_request *request);
/* From any thread, for what the next listener can as well learn from the report. */
void tnr_control_tell(struct tnr_control *control,
		      const struct tnr_broker_request *request);

#endif
