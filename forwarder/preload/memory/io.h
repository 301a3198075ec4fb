/* SPDX-License-Identifier: MIT */
/* Which addresses I/O may have pinned. For the session thread. */
#ifndef TNR_PRELOAD_IO_H
#define TNR_PRELOAD_IO_H

#include "lib/base/util.h"

void tnr_io_init(void);
/* Finds the I/O that has begun. Comes after new pins have been made to fault. */
void tnr_io_look(void);
/*
 * The same, and waits a moment for running threads to show that they are in no
 * read. Returns when it began.
 */
uint64_t tnr_io_settle(void);
/*
 * Whether that I/O may still use a range. With 0 for @writable_until it can only
 * read there, which counts only if it lasts: a single write to a file that races
 * with the GPU may carry either value.
 */
bool tnr_io_holds(uint64_t start, uint64_t end, uint64_t writable_until);
/* The thread @tid waits for write access, perhaps inside a system call. */
void tnr_io_note_fault(uint32_t tid);

#endif
