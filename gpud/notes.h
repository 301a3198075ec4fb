/* SPDX-License-Identifier: MIT */
/*
 * What a client's processes leave for its later ones: see TNR_FRAME_NOTES. They
 * lie in memory that the listener keeps, and that all its workers share. gpud
 * does not read them, and the client notices if two writers have met.
 */
#ifndef TNR_NOTES_H
#define TNR_NOTES_H

#include "lib/base/buffer.h"

/* In the listener. Returns a descriptor, or -1. */
int tnr_notes_create(void);

/* In a worker, the first before its sandbox. Without that, there are none. */
void tnr_notes_attach(int fd);
struct tnr_reader tnr_notes_get(void);
/* Returns false if they are too long. */
bool tnr_notes_set(struct tnr_reader bytes);

#endif
