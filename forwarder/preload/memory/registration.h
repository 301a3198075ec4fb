/* SPDX-License-Identifier: MIT */
/* Sharing memory that the application already has with the GPU. */
#ifndef TNR_PRELOAD_REGISTRATION_H
#define TNR_PRELOAD_REGISTRATION_H

#include "forwarder/port.h"
#include "lib/base/thread.h"

/*
 * libcuda tells the driver only of whole pages. So while this thread is in a call
 * that registers memory, these are the bytes that the application has named.
 */
extern tnr_thread_local struct tnr_bytes {
	uint64_t start, end;
} tnr_registering;

/* What the calling thread finds out. */
struct tnr_registrant {
	bool on_own_stack;
	/* The first and the last page hold nothing else. */
	bool whole[2];
	/* Until then it waits for a fork, during which nothing can be borrowed. */
	uint64_t patient_until;
};

/* On the calling thread, before each try. @registrant starts as zeros. */
void tnr_registration_begin(uint64_t address, uint64_t size,
			    struct tnr_registrant *registrant);
/* Does TNR_CALLER_OP_REGISTRATION on the session thread, or gives -EAGAIN. */
int tnr_register_range(uint64_t address, uint64_t size,
		       const struct tnr_registrant *registrant,
		       struct tnr_registration *registration);

/* A mapping can be remapped only if this count has not changed since before. */
unsigned int tnr_registration_forks(void);
void tnr_registration_note_fork(void);

#endif
