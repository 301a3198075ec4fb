/* SPDX-License-Identifier: MIT */
/* Keeps this machine's nodes and /proc text like the GPU host's. */
#ifndef TNR_MODULE_NODE_SYNC_H
#define TNR_MODULE_NODE_SYNC_H

#include "forwarder/port.h"

/*
 * Starts a thread that watches the server of @options, whose pid is 0, and
 * publishes through the forwarder's @control while that answers. After its
 * first attempt it tells systemd that the forwarder is ready. Returns 0 or a
 * negative errno.
 */
int tnr_node_sync_start(const struct tnr_session_options *options, int control,
			int stop);
/* Once @stop is readable: returns whether the thread has ended by @deadline. */
bool tnr_node_sync_await(uint64_t deadline);

#endif
