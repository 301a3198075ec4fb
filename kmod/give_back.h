/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_GIVE_BACK_H
#define TNR_GIVE_BACK_H

#include "memory.h"

/* Destroys a borrowed memory, but leaves the application its pages. */
int tnr_give_back(struct tnr_memory *memory);

/*
 * These make such pages anonymous memory: all that wait for it, or one memory's
 * that I/O held then. They take the application's mmap_lock.
 */
void tnr_give_back_finish(struct tnr_session *session);
void tnr_give_back_try(struct tnr_memory *memory, struct mm_struct *mm);

#endif
