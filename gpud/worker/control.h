/* SPDX-License-Identifier: MIT */
/* A worker's dealings with the listener, which may go and be replaced. */
#ifndef TNR_CONTROL_H
#define TNR_CONTROL_H

#include "gpud/setup.h"
#include "lib/io/loop.h"

#include <pthread.h>

#define TNR_ANSWER_FDS 2

struct tnr_worker;

struct tnr_control {
	/* Guards the next four. Never held while waiting. */
	pthread_mutex_t lock;
	/* -1 while there is no listener. Only the main thread changes it. */
	int socket;
	/* Counts the listeners. Each has booked all of @paid. */
	unsigned int listeners;
	struct tnr_cost paid;
	/* By minor: the GPUs that it uses, or is asking to. */
	bool uses[TNR_NODE_LAST_GPU + 1];
	/* The device instances whose use has been agreed to. */
	_Atomic uint32_t instances;
	/* Where managed memory was last refused, until some is mapped there. */
	_Atomic uint64_t refused_at;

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
 * the answer's size, or 0; and sets TNR_ANSWER_FDS of @fds, unless that is NULL.
 */
size_t tnr_control_ask(struct tnr_control *control,
		       const struct tnr_broker_request *request, void *answer,
		       size_t size, int *fds);
bool tnr_control_agrees(struct tnr_control *control,
			const struct tnr_broker_request *request);
/* The same, for TNR_BROKER_USE. */
bool tnr_control_use(struct tnr_control *control, uint32_t minor);
/* For the main thread, which cannot wait for a listener: without one it may spend. */
bool tnr_control_spend(struct tnr_control *control,
		       const struct tnr_cost *cost);
/* From any thread, for what the next listener can as well learn from the report. */
void tnr_control_tell(struct tnr_control *control,
		      const struct tnr_broker_request *request);

#endif
