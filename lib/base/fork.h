/* SPDX-License-Identifier: MIT */
/* For library calls whose locks the child of another thread's fork() needs. */
#ifndef TNR_FORK_H
#define TNR_FORK_H

#include <stdbool.h>

/* These enclose such a call. Pass the first's result to the second. */
bool tnr_fork_defer(void);
void tnr_fork_allow(bool locked);

#endif
