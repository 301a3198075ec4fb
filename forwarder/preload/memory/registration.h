/* SPDX-License-Identifier: MIT */
/* Sharing memory that the application already has with the GPU. */
#ifndef TNR_PRELOAD_REGISTRATION_H
#define TNR_PRELOAD_REGISTRATION_H

#include "forwarder/port.h"
#include "forwarder/preload/memory/named.h"

/* What the calling thread finds out. */
struct tnr_registrant {
	bool on_own_stack;
	struct tnr_bytes named;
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
