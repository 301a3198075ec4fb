/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_KMOD_NETLINK_H
#define TNR_KMOD_NETLINK_H

#include <net/genetlink.h>

extern struct genl_family tnr_family;

int tnr_netlink_init(void);
void tnr_netlink_exit(void);

#endif
