/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_LOSS_WRITE_H
#define TNR_LOSS_WRITE_H

#include "memory.h"

/* @bytes is TNR_NL_LOSS_WRITE_SIZE long, or NULL to store nothing. */
int tnr_loss_write_add(struct tnr_memory *memory, u64 offset, const u8 *bytes);
void tnr_loss_writes_free(struct tnr_memory *memory);

/*
 * Stores the loss writes of a failed session, and sets the access to all its
 * memory for good. The caller holds session->lock.
 */
void tnr_loss_writes_execute(struct tnr_session *session);

#endif
