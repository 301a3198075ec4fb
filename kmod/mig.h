/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_KMOD_MIG_H
#define TNR_KMOD_MIG_H

#include <linux/types.h>

/* For each file of /proc/driver/nvidia. The caller serialises these two. */
int tnr_mig_publish(const char *path, const void *text, size_t size);
void tnr_mig_withdraw(void);

int tnr_mig_init(void);
void tnr_mig_exit(void);

#endif
