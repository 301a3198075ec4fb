/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_LOSS_WRITE_H
#define TNR_LOSS_WRITE_H

#include "memory.h"

/* @loss_write is TNR_NL_LOSS_WRITE_SIZE bytes, or NULL to store nothing. */
int tnr_loss_write_add(struct tnr_memory *memory, u64 offset,
		       const u8 *loss_write);
void tnr_loss_writes_free(struct tnr_memory *memory);

/* Fixes the access to all memory of a failed session, whose lock the caller holds. */
void tnr_loss_writes_execute(struct tnr_session *session);

#endif
