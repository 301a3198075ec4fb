/* SPDX-License-Identifier: MIT */
/* A ring of stages in pinned memory, and a copy's way through it. */
#ifndef TNR_PRELOAD_CUDA_STAGES_H
#define TNR_PRELOAD_CUDA_STAGES_H

#include "forwarder/preload/cuda/copy.h"

struct tnr_stages;

/* One that is the caller's until the put, or NULL. @context must be current. */
struct tnr_stages *tnr_stages_get(void *context);
/* After an error it is never used again. */
void tnr_stages_put(struct tnr_stages *ring, int result);

/* These return CUDA's result, once the host's memory is no longer needed. */
int tnr_stages_upload(struct tnr_stages *ring, const struct tnr_copy *copy);
int tnr_stages_download(struct tnr_stages *ring, const struct tnr_copy *copy);

#endif
