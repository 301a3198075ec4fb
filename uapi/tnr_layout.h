/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What both ports promise gpud about an application's addresses. */
#ifndef TNR_LAYOUT_H
#define TNR_LAYOUT_H

/*
 * A worker maps managed memory at the application's own addresses. Its stack
 * lies anywhere in the top 16 GiB, where a process without ASLR, as under gdb,
 * would get its mappings. So a port has the kernel pick addresses below this.
 */
#define TNR_MAPPINGS_END 0x7ffbf0000000UL

#endif
