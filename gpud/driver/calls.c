// SPDX-License-Identifier: MIT
#include "gpud/driver/calls.h"
#include "gpud/driver/driver.h"
#include "lib/abi/nvidia.h"

#include <linux/ioctl.h>

bool tnr_own_escape(int fd, uint32_t number, void *argument, size_t size)
{
	return !tnr_driver_ioctl(
		fd, _IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, number, size),
		argument);
}

bool tnr_own_open(struct tnr_own_client *client)
{
	struct nv_rm_alloc root = { .class_id = NV01_ROOT_CLIENT };

	client->fd = tnr_driver_open(TNR_NODE_CTL);
	if (client->fd < 0 ||
	    !tnr_own_escape(client->fd, NV_ESC_RM_ALLOC, &root, sizeof(root)))
		return false;
	client->handle = root.object;
	return !root.status;
}

void tnr_own_close(const struct tnr_own_client *client)
{
	if (client->fd >= 0)
		tnr_driver_close(client->fd);
}

bool tnr_own_alloc(const struct tnr_own_client *client, uint32_t parent,
		   uint32_t handle, uint32_t class_id, void *params,
		   size_t size)
{
	struct nv_rm_alloc call = { .client = client->handle,
				    .parent = parent,
				    .object = handle,
				    .class_id = class_id,
				    .params = (uintptr_t)params,
				    .params_size = size };

	return tnr_own_escape(client->fd, NV_ESC_RM_ALLOC, &call,
			      sizeof(call)) &&
	       !call.status;
}

bool tnr_own_control(const struct tnr_own_client *client, uint32_t object,
		     uint32_t command, void *params, size_t size)
{
	struct nv_rm_control call = { .client = client->handle,
				      .object = object,
				      .command = command,
				      .params = (uintptr_t)params,
				      .params_size = size };

	return tnr_own_escape(client->fd, NV_ESC_RM_CONTROL, &call,
			      sizeof(call)) &&
	       !call.status;
}
