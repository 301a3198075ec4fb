/* SPDX-License-Identifier: MIT */
/* Which bytes the application has registered. libcuda tells only of whole pages. */
#ifndef TNR_PRELOAD_NAMED_H
#define TNR_PRELOAD_NAMED_H

#include "forwarder/preload/memory/area.h"
#include "lib/base/thread.h"

struct tnr_bytes {
	uint64_t start, end;
};

/* Those that this thread is registering, if it is in such a call. Else zeros. */
extern tnr_thread_local struct tnr_bytes tnr_registering;

/* These are for the session thread. */
void tnr_named_init(void);
/* Sets whether the first and the last page of @range hold nothing but @named. */
void tnr_named_whole(const struct tnr_range *range, struct tnr_bytes named,
		     bool whole[2]);

#endif
