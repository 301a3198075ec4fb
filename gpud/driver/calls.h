/* SPDX-License-Identifier: MIT */
/* What gpud asks the driver on its own behalf. Each returns whether it succeeded. */
#ifndef TNR_DRIVER_CALLS_H
#define TNR_DRIVER_CALLS_H

#include "lib/base/util.h"

/* A control node, and a root client on it. */
struct tnr_own_client {
	int fd;
	uint32_t handle;
};

/* Close it whether or not it has opened. */
bool tnr_own_open(struct tnr_own_client *client);
void tnr_own_close(const struct tnr_own_client *client);

bool tnr_own_escape(int fd, uint32_t number, void *argument, size_t size);
bool tnr_own_alloc(const struct tnr_own_client *client, uint32_t parent,
		   uint32_t handle, uint32_t class_id, void *params,
		   size_t size);
bool tnr_own_control(const struct tnr_own_client *client, uint32_t object,
		     uint32_t command, void *params, size_t size);

#endif
