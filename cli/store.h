/* SPDX-License-Identifier: MIT */
/*
 * Where copies of the driver's files are kept. Each copy is a folder with bin/,
 * lib/, any ICD files and SHA256SUMS, which never changes, and counts only once a link in the
 * store leads to it. The system's store has one link, "current". A user's has
 * one for each version, since a user may have several servers.
 */
#ifndef TNR_CLI_STORE_H
#define TNR_CLI_STORE_H

#include "lib/abi/driver_files.h"

#define TNR_SYSTEM_STORE "/usr/local/lib/tnr-vgpu/driver"
#define TNR_SYSTEM_COPY TNR_SYSTEM_STORE "/current"

/* Text that these return is the caller's to free. */

/* NULL for a user without a home. */
char *tnr_user_store(void);
char *tnr_store_path(const char *copy, enum tnr_driver_file_id id,
		     const char *version);

/* Has this process and its children use the user's copy, if there is one. */
void tnr_store_use_cached(const char *version);

/* Each of these logs why it fails. */

/* Waits for its turn, and returns a descriptor that holds the lock, or -1. */
int tnr_store_lock(const char *store);
bool tnr_store_remove(const char *store);
char *tnr_store_new_copy(const char *store, const char *version);
bool tnr_remove_tree(const char *path);
/* Removes the copies that no link leads to, or else all. */
bool tnr_store_sweep(const char *store, bool all);

#endif
