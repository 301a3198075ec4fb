/* SPDX-License-Identifier: MIT */
/* The limits of ulimit(1), which callers often can report only as "no memory". */
#ifndef TNR_LIMIT_H
#define TNR_LIMIT_H

/* Returns the errno @error. If such a limit causes it, logs which, the first time. */
int tnr_limit_explain(int error);

#endif
