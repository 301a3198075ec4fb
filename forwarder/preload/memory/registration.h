/* SPDX-License-Identifier: MIT */
/* Sharing memory that the application already has with the GPU. */
#ifndef TNR_PRELOAD_REGISTRATION_H
#define TNR_PRELOAD_REGISTRATION_H

#include "forwarder/port.h"

/* Does TNR_CALLER_OP_REGISTRATION, on the session thread. */
int tnr_register_range(uint64_t address, uint64_t size,
		       struct tnr_registration *registration);

/* A mapping can be remapped only if this count has not changed since before. */
unsigned int tnr_registration_forks(void);
void tnr_registration_note_fork(void);

#endif
