/* SPDX-License-Identifier: MIT */
/* For any thread: nothing here locks or allocates. */
#ifndef TNR_PRELOAD_DIRECT_H
#define TNR_PRELOAD_DIRECT_H

#include "lib/base/util.h"

#define TNR_THIS_TASK "/proc/thread-self"

/*
 * Whether a read from @fd may pin the reader's pages, and fill them later. @task
 * is the folder in /proc of a thread that has the descriptor.
 */
bool tnr_direct_file(const char *task, int fd);

#endif
