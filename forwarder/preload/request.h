/* SPDX-License-Identifier: MIT */
/*
 * How an application thread has the session thread do something. The request
 * lies on its stack, and it waits through any signal. Nothing here locks or
 * allocates, so a signal handler may make a request in the middle of another.
 */
#ifndef TNR_PRELOAD_REQUEST_H
#define TNR_PRELOAD_REQUEST_H

#include "forwarder/preload/hook.h"
#include "lib/io/loop.h"

struct tnr_request {
	/* Runs on the session thread, which completes it then or later. */
	void (*serve)(struct tnr_request *request);
	/* What was sent along, or -1 if it did not arrive. serve() owns it. */
	int fd;
	/* serve() may use this until the request completes. */
	struct tnr_request *next;
	long result;
	_Atomic uint32_t state;
};

/* ---- On application threads ---- */

/* Both return the result, or -ESHUTDOWN if no session thread serves us. */
long tnr_request_run(struct tnr_request *request);
long tnr_request_run_with_fd(struct tnr_request *request, int fd);

bool tnr_request_is_served(void);
/* From now on this thread's requests fail. */
void tnr_request_refuse_thread(void);

/*
 * The bell is the socket that wakes the session thread and carries descriptors
 * to it: our only descriptor in the application's table. Creating it returns
 * the other end, or a negative errno.
 */
int tnr_request_create_bell(void);
/* Returns the bell's number if it lies from @first to @last, or else -1. */
int tnr_request_bell_within(unsigned int first, unsigned int last);
/* Renumbers the bell, because the application is about to replace it. */
void tnr_request_move_bell(void);
void tnr_request_forget_parent(void);

/* ---- On the session thread ---- */

/* @silenced() is called if the application closes the bell behind our back. */
void tnr_request_listen(struct tnr_loop *loop, int bell_peer,
			void (*silenced)(void));
/* Serves what is queued, and refuses later requests. */
void tnr_request_stop_listening(void);
/* While paused, requests wait. */
void tnr_request_set_paused(bool paused);

bool tnr_request_serve_queued(void);
void tnr_request_set_asleep(bool value);
/* @request may be gone when this returns. */
void tnr_request_complete(struct tnr_request *request, long result);

#endif
