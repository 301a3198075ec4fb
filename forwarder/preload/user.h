/* SPDX-License-Identifier: MIT */
/* Copying through the application's pointers, on its own threads. */
#ifndef TNR_PRELOAD_USER_H
#define TNR_PRELOAD_USER_H

#include "lib/base/util.h"

/* These return 0 or -EFAULT. They may wait for the session thread. */
int tnr_user_read(void *to, uint64_t address, size_t size);
int tnr_user_write(uint64_t address, const void *from, size_t size);
/* @prot is PROT_READ or PROT_WRITE. */
int tnr_user_check(uint64_t address, size_t size, int prot);

#endif
