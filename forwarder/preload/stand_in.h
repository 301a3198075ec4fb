/* SPDX-License-Identifier: MIT */
/*
 * What a hook goes on to where glibc is too old to have its function. Before 2.33
 * that includes stat(), on which the hooks of the older __xstat() rely.
 */
#ifndef TNR_PRELOAD_STAND_IN_H
#define TNR_PRELOAD_STAND_IN_H

/* Returns NULL for any other name. */
void *tnr_stand_in_find(const char *name);

#endif
