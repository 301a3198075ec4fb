/* SPDX-License-Identifier: MIT */
/* Keeps this machine's nodes and /proc text like the GPU host's. */
#ifndef TNR_MODULE_MIRROR_H
#define TNR_MODULE_MIRROR_H

/*
 * Starts a thread that watches @server, and publishes through the forwarder's
 * @control while it answers. Returns 0 or a negative errno.
 */
int tnr_mirror_start(const char *server, int control);

#endif
