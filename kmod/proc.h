/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_PROC_H
#define TNR_PROC_H

#include <linux/types.h>

/* @path is shorter than TNR_NL_MAX_STRING. Copies @text. */
int tnr_proc_add(const char *path, const void *text, size_t size);
/* Removes what has not been added since the last call. */
void tnr_proc_trim(void);
void tnr_proc_withdraw(void);

#endif
