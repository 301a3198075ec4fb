/* SPDX-License-Identifier: MIT */
/*
 * Memory that a CPU maps has a copy in that client process, and only that process's
 * launches wait for its stores. So it must not also be another process's, but by
 * the turns of joint.h.
 *
 * Objects and files that may stand for the same memory have one tnr_sharing. Each
 * holds it by a pointer, which starts as NULL. Only the main thread uses them.
 */
#ifndef TNR_SHARING_H
#define TNR_SHARING_H

#include <stdbool.h>

struct tnr_sharing;

/* None is ever taken back. A CPU may map it; another process has it, with no board. */
#define TNR_SHARING_MAPPED 0x1
#define TNR_SHARING_LENT 0x2
/* Some of it can be lent with our board; some cannot; it has been. */
#define TNR_SHARING_JOINT 0x4
#define TNR_SHARING_PLAIN 0x8
#define TNR_SHARING_ON_BOARD 0x10

unsigned int tnr_sharing_state(struct tnr_sharing **holder);
/* These return false, and change nothing, if the states would contradict. */
bool tnr_sharing_mark(struct tnr_sharing **holder, unsigned int state);
bool tnr_sharing_join(struct tnr_sharing **one, struct tnr_sharing **other);
void tnr_sharing_put(struct tnr_sharing *sharing);

#endif
