/* SPDX-License-Identifier: MIT */
/* Sharing memory that the application already has with the GPU. */
#ifndef TNR_PRELOAD_CLAIM_H
#define TNR_PRELOAD_CLAIM_H

#include "forwarder/port.h"

/* Does TNR_ERRAND_CLAIM, on the session thread. */
int tnr_claim(uint64_t address, uint64_t size, struct tnr_claim *claim);

/* A mapping can be adopted only if this count has not changed since before. */
unsigned int tnr_claim_forks(void);
void tnr_claim_note_fork(void);

#endif
