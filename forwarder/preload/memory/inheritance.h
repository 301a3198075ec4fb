/* SPDX-License-Identifier: MIT */
/* A forked child's private copy of the memory that we have borrowed. */
#ifndef TNR_PRELOAD_INHERITANCE_H
#define TNR_PRELOAD_INHERITANCE_H

#include "lib/base/util.h"

/* ---- On the thread that forks ---- */

/* Before any fork handler, as one may take a lock that the session needs. */
void tnr_inheritance_prepare(void);
/* In the parent, after the handlers. */
void tnr_inheritance_finish(void);
/* In the child, as early as can be. A second call does nothing. */
void tnr_inheritance_take(void);

/* ---- On the session thread ---- */

/* No loan may start meanwhile. */
bool tnr_inheritance_is_under_way(void);
/* Calls the core. Returns whether a thread still waits for its copy. */
bool tnr_inheritance_poll(void);

#endif
