/* SPDX-License-Identifier: MIT */
/*
 * OpenSSL as a guest in another program. The preload library has a hidden copy
 * of its own, which must read no file, run nothing at exit, and still work in
 * the child of a fork() that the application makes at any moment.
 */
#ifndef TNR_CRYPTO_H
#define TNR_CRYPTO_H

#include <stdbool.h>

/*
 * These enclose calls that take OpenSSL's global locks, which is all but the
 * sealing and opening of records. Pass the first's result to the second.
 */
bool tnr_crypto_enter(void);
void tnr_crypto_leave(bool locked);

/* Describes this thread's last failure, and forgets it. */
const char *tnr_crypto_failure(void);

#endif
