/* SPDX-License-Identifier: MIT */
/* The kernel's asynchronous I/O, which libaio reaches through syscall(). */
#ifndef TNR_PRELOAD_ASYNC_H
#define TNR_PRELOAD_ASYNC_H

#include "lib/base/util.h"

/* These return as their system calls do, or a negative errno. */
long tnr_async_set_up(unsigned int events, uint64_t context);
long tnr_async_destroy(uint64_t context);
long tnr_async_submit(uint64_t context, long count, uint64_t list);
/* Follows io_getevents(), and passes on its result. */
long tnr_async_reaped(long count, uint64_t events);

#endif
