/* SPDX-License-Identifier: MIT */
/* Single calls to the driver. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/client.h"

#define MAP_ACCESS_WRITE_ONLY 2

int open_node(const char *name)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/%s", name);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		FAIL("cannot open %s: %m", path);
	return fd;
}

int open_gpu_node(const struct context *context)
{
	char name[20];

	snprintf(name, sizeof(name), "nvidia%u", context->minor);
	return open_node(name);
}

int open_registered_node(const struct context *context)
{
	int fd = open_gpu_node(context), ctl = context->ctl;

	CHECK_EQUAL(rm_escape(fd, NV_ESC_REGISTER_FD, &ctl, sizeof(ctl)), 0);
	CHECK_EQUAL(ctl, context->ctl);
	return fd;
}

int rm_escape(int fd, unsigned int escape, void *argument, size_t size)
{
	unsigned int request =
		_IOC(_IOC_READ | _IOC_WRITE, NV_IOCTL_MAGIC, escape, size);

	return ioctl(fd, request, argument) ? -errno : 0;
}

static const struct tnr_row *row_of(const struct context *context,
				    enum tnr_abi_table table, uint32_t id)
{
	const struct tnr_row *row = tnr_abi_row(context->abi, table, id);

	if (!row)
		FAIL("table %d has no row %#x", table, id);
	return row;
}

static void *padded_copy(const void *head, size_t size, size_t whole)
{
	CHECK_THAT(size, <=, whole);
	return memcpy(tnr_zalloc(whole), head, size);
}

static void widen_channel(struct wide_channel_params *wide,
			  const struct nv_channel_params *params)
{
	*wide = (struct wide_channel_params){
		.userd_memory = { params->userd_memory[0] },
		.userd_offset = { params->userd_offset[0] },
	};
	memcpy(wide->start, params, sizeof(wide->start));
}

uint32_t rm_try_alloc(struct context *context, int fd, uint32_t parent,
		      uint32_t class_id, void *head, size_t size,
		      uint32_t *handle)
{
	const struct tnr_row *row = row_of(
		context, TNR_ABI_CLASS, sim_class_on(context->chip, class_id));
	const bool widened = head && class_id == CLASS_CHANNEL &&
			     tnr_abi_branch(context->abi) >=
				     WIDE_CHANNEL_BRANCH;
	void *params = head ? padded_copy(head, size, row->size) : NULL;
	/* Like libcuda, this leaves params_size at 0. */
	struct nv_rm_alloc call = {
		.client = context->client,
		.parent = parent,
		.object = ++context->last_handle,
		.class_id = row->id,
		.params = address_of(params),
	};

	if (widened)
		widen_channel(params, head);
	CHECK_EQUAL(rm_escape(fd, NV_ESC_RM_ALLOC, &call, sizeof(call)), 0);
	CHECK_EQUAL(call.params, address_of(params));
	if (head && !widened)
		memcpy(head, params, size);
	free(params);
	*handle = call.object;
	return call.status;
}

uint32_t rm_alloc(struct context *context, uint32_t parent, uint32_t class_id,
		  void *head, size_t size)
{
	uint32_t handle;
	uint32_t status = rm_try_alloc(context, context->ctl, parent, class_id,
				       head, size, &handle);

	if (status)
		FAIL("class %#x gave status %#x", class_id, status);
	return handle;
}

uint32_t rm_free(const struct context *context, uint32_t parent,
		 uint32_t handle)
{
	struct nv_rm_free call = { context->client, parent, handle, 0 };

	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_FREE, &call,
			      sizeof(call)),
		    0);
	return call.status;
}

uint32_t rm_control(const struct context *context, uint32_t object,
		    uint32_t command, void *params, size_t size)
{
	struct nv_rm_control call = {
		.client = context->client,
		.object = object,
		.command = command,
		.params = address_of(params),
		.params_size = size,
	};

	if (rm_escape(context->ctl, NV_ESC_RM_CONTROL, &call, sizeof(call)))
		FAIL("control %#x: %m", command);
	CHECK_EQUAL(call.params, address_of(params));
	return call.status;
}

uint32_t rm_address_space(const struct context *context, uint32_t memory,
			  uint32_t flags)
{
	uint32_t params[] = { memory, flags, 0 };

	return rm_control(context, context->client,
			  NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE, params,
			  sizeof(params)) ?
		       0 :
		       params[2];
}

static void rename_mapping(const struct context *context,
			   struct nv_rm_map_memory *mapping, void *address)
{
	struct rename_mapping call = {
		.client = mapping->client,
		.device = mapping->device,
		.memory = mapping->memory,
		.old_id = mapping->map_id,
		.new_id = address_of(address),
	};

	CHECK_EQUAL(rm_escape(context->ctl,
			      NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO, &call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call.status, NV_OK);
	mapping->map_id = call.new_id;
}

void *rm_map(const struct context *context, uint32_t handle, bool on_gpu,
	     void *address, size_t size, int protection, uint64_t *map_id)
{
	int fd = on_gpu ? open_gpu_node(context) : open_node("nvidiactl");
	struct nv_rm_map_memory call = {
		.client = context->client,
		.device = on_gpu ? context->subdevice : context->device,
		.memory = handle,
		.length = size,
		.fd = fd,
	};

	if (protection == PROT_READ)
		call.flags = NV_MAP_ACCESS_READ_ONLY;
	else if (protection == PROT_WRITE)
		call.flags = MAP_ACCESS_WRITE_ONLY;
	CHECK_EQUAL(rm_escape(context->ctl, NV_ESC_RM_MAP_MEMORY, &call,
			      sizeof(call)),
		    0);
	CHECK_EQUAL(call.status, NV_OK);
	CHECK_EQUAL(call.fd, fd);

	address = mmap(address, size, protection,
		       MAP_SHARED | (address ? MAP_FIXED : 0), fd, 0);
	if (address == MAP_FAILED)
		FAIL("cannot map %zu bytes: %m", size);
	if (on_gpu)
		rename_mapping(context, &call, address);
	if (map_id)
		*map_id = call.map_id;
	close(fd);
	return address;
}

size_t uvm_size(const struct context *context, uint32_t command)
{
	return row_of(context, TNR_ABI_UVM, command)->size;
}

uint32_t uvm_call(const struct context *context, int fd, uint32_t command,
		  void *head, size_t size)
{
	const struct tnr_row *row = row_of(context, TNR_ABI_UVM, command);
	uint32_t status;
	void *params;

	if (command == UVM_FREE &&
	    tnr_abi_branch(context->abi) >= FREE_BY_BASE_BRANCH)
		size = tnr_min(size, sizeof(uint64_t));
	params = padded_copy(head, size, row->size);
	if (ioctl(fd, command, params))
		FAIL("UVM command %u: %m", command);
	status = tnr_get32(params, row->status_at);
	memcpy(head, params, size);
	free(params);
	return status;
}

void uvm_register(const struct context *context, uint32_t command,
		  uint32_t handle)
{
	struct {
		uint8_t uuid[16];
		int32_t fd;
		uint32_t client, handle;
	} params = { { 0 }, context->ctl, context->client, handle };

	memcpy(params.uuid, context->uuid, sizeof(params.uuid));
	CHECK_EQUAL(uvm_call(context, context->uvm, command, &params,
			     sizeof(params)),
		    NV_OK);
}
