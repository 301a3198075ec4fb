/* SPDX-License-Identifier: MIT */
/* The threads that may be in a direct read past our hooks. Session thread only. */
#ifndef TNR_PRELOAD_READERS_H
#define TNR_PRELOAD_READERS_H

#include "lib/base/util.h"

void tnr_readers_init(void);
/* Costs nothing unless a direct file @may_be_open, or a read of one is left. */
void tnr_readers_look(bool may_be_open);

/* These are as of the last look. */
/* Whether a thread is known to be reading into the range. */
bool tnr_readers_name(uint64_t start, uint64_t end);
/* Whether one may have pinned other pages before @time, and still have them. */
bool tnr_readers_lag(uint64_t time);

#endif
