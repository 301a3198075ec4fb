/* SPDX-License-Identifier: MIT */
/* Asynchronous reads into our memory. */
#ifndef TNR_PRELOAD_ASYNC_H
#define TNR_PRELOAD_ASYNC_H

#include "lib/base/util.h"

/* Precedes io_submit(), and takes its last two arguments. */
void tnr_async_submitting(uint64_t list, long count);

#endif
