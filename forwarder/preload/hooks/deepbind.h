/* SPDX-License-Identifier: MIT */
#ifndef TNR_PRELOAD_DEEPBIND_H
#define TNR_PRELOAD_DEEPBIND_H

/* From now on, who finds a name in libc gets its hook. Returns 0 or -errno. */
int tnr_deepbind_prepare(void);

/*
 * Returns libc's own function if code at @caller needs that from dlsym() to
 * pass on a call that we passed to it. Otherwise NULL.
 */
void *tnr_deepbind_displaced(void *handle, const char *name, void *caller);

#endif
