/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_WILL_H
#define TNR_WILL_H

#include "memory.h"

/* @will is TNR_NL_WILL_SIZE bytes, or NULL to store nothing. */
int tnr_will_add(struct tnr_memory *memory, u64 offset, const u8 *will);
void tnr_wills_free(struct tnr_memory *memory);

/* Settles all memory of a failed session, whose lock the caller holds. */
void tnr_wills_execute(struct tnr_session *session);

#endif
