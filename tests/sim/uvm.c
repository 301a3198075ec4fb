/* SPDX-License-Identifier: MIT */
/* The commands of /dev/nvidia-uvm. */
#include <errno.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "tests/sim/sim.h"

#define UUID_SIZE 16
#define REGISTER_GPU_FD_AT 24

/* What follows the GPU's UUID in commands that name an RM object. */
struct object_name {
	int32_t fd;
	uint32_t client, handle;
};

static uint32_t initialize(struct sim_file *file, uint64_t flags)
{
	if (file->uvm_pid)
		return file->uvm_flags == flags ? NV_OK :
						  NV_ERR_INVALID_ARGUMENT;
	file->uvm_pid = getpid();
	file->uvm_flags = flags;
	return NV_OK;
}

static uint32_t initialize_mm(int fd)
{
	const struct sim_file *first = sim_file_of(fd);

	return first && first->uvm_pid ? NV_OK : NV_ERR_INVALID_ARGUMENT;
}

/* UVM duplicates the object, which only its own process may do. */
static const struct sim_object *find_object(const struct object_name *name)
{
	const struct sim_object *object =
		sim_object_find(name->client, name->handle);

	sim_file_of(name->fd);
	return object && object->pid == getpid() ? object : NULL;
}

static uint32_t register_object(const uint8_t *params, uint32_t class_id)
{
	const struct sim_object *object =
		find_object((const void *)(params + UUID_SIZE));

	return object && object->class_id == class_id ? NV_OK :
							STATUS_NOT_FOUND;
}

static uint32_t create_range(const struct sim_file *file,
			     enum sim_range_kind kind,
			     const struct nv_uvm_range *params)
{
	struct sim_memory memory;
	struct sim_range *range;

	if (!params->length || (params->base | params->length) % TNR_PAGE_SIZE)
		return NV_ERR_INVALID_ADDRESS;
	if (sim_range_find(params->base, params->length))
		return STATUS_ADDRESS_IN_USE;

	range = sim_range_add(kind, file->serial, params->base, params->length);
	if (kind != SIM_RANGE_POOL)
		return NV_OK;
	memory = sim_memory_create(SIM_MEMORY_SYSTEM, range->size);
	if (!sim_view_open(&range->view, &memory, 0, range->size, NULL))
		return NV_OK;
	sim_range_free(range);
	return NV_ERR_NO_MEMORY;
}

static struct sim_range *find_exactly(const struct nv_uvm_range *params)
{
	struct sim_range *range = sim_range_find(params->base, 1);

	if (!range || range->base != params->base ||
	    range->size != params->length)
		return NULL;
	return range;
}

/* Unlike the driver, this maps only whole ranges. */
static uint32_t map_external(const struct nv_uvm_range *params, size_t size)
{
	const char *tail = (const char *)params + size -
			   sizeof(struct nv_uvm_map_external_tail);
	const struct nv_uvm_gpu_mapping *gpu = (const void *)(params + 1);
	const struct sim_object *object = find_object((const void *)tail);
	struct sim_range *range = find_exactly(params);

	if (!range || range->kind != SIM_RANGE_EXTERNAL)
		return NV_ERR_INVALID_ADDRESS;
	if (!object)
		return STATUS_NOT_FOUND;

	sim_view_close(&range->view);
	range->read_only = object->memory.read_only ||
			   gpu->type == NV_UVM_READ_ONLY;
	if (sim_view_open(&range->view, &object->memory, params->offset,
			  range->size, NULL))
		return NV_ERR_INVALID_ARGUMENT;
	return NV_OK;
}

static uint32_t unmap_external(const struct nv_uvm_range *params)
{
	struct sim_range *range = find_exactly(params);

	if (!range || range->kind != SIM_RANGE_EXTERNAL)
		return NV_ERR_INVALID_ADDRESS;
	sim_view_close(&range->view);
	return NV_OK;
}

static uint32_t free_range(const struct nv_uvm_range *params)
{
	struct sim_range *range = tnr_abi_branch(sim_abi) <
						  FREE_BY_BASE_BRANCH ?
					  find_exactly(params) :
					  sim_range_find(params->base, 1);

	if (!range || range->base != params->base ||
	    range->kind == SIM_RANGE_MANAGED)
		return NV_ERR_INVALID_ADDRESS;
	sim_range_free(range);
	return NV_OK;
}

/* As on a host with HMM. Any flag turns it off, but from branch 610 on not 0x1. */
static bool reaches_pageable(const struct sim_file *file)
{
	return file->uvm_flags <= (tnr_abi_branch(sim_abi) >= 610);
}

static uint32_t run_command(struct sim_file *file, const struct tnr_row *row,
			    void *params)
{
	if (row->id == UVM_INITIALIZE)
		return initialize(file, tnr_get64(params, 0));
	if (row->id == COMMAND_INITIALIZE_MM)
		return initialize_mm(tnr_get32(params, 0));
	if (!file->uvm_pid)
		return STATUS_ILLEGAL_ACTION;

	switch (row->id) {
	case COMMAND_PAGEABLE_ACCESS:
		*(uint8_t *)params = reaches_pageable(file);
		return NV_OK;
	case COMMAND_REGISTER_GPU:
		sim_file_of(tnr_get32(params, REGISTER_GPU_FD_AT));
		return NV_OK;
	case COMMAND_REGISTER_VA_SPACE:
		return register_object(params, CLASS_VA_SPACE);
	case COMMAND_REGISTER_CHANNEL:
		return register_object(params, CLASS_CHANNEL);
	case COMMAND_CREATE_RANGE:
		return create_range(file, SIM_RANGE_EXTERNAL, params);
	case UVM_ALLOC_SEMAPHORE_POOL:
		return create_range(file, SIM_RANGE_POOL, params);
	case COMMAND_VALIDATE_RANGE:
		return find_exactly(params) ? NV_OK : NV_ERR_INVALID_ADDRESS;
	case UVM_MAP_EXTERNAL_ALLOCATION:
		return map_external(params, row->size);
	case UVM_UNMAP_EXTERNAL:
		return unmap_external(params);
	case UVM_FREE:
		return free_range(params);
	default:
		tnr_debug("simulator: no UVM command %u", row->id);
		return NV_ERR_NOT_SUPPORTED;
	}
}

int sim_uvm(struct sim_file *file, uint32_t command, void *argument)
{
	const struct tnr_row *row = tnr_abi_row(sim_abi, TNR_ABI_UVM, command);

	if (!row)
		return -ENOSYS;
	if (command == COMMAND_DEINITIALIZE)
		return 0;
	sim_pointer((uintptr_t)argument, row->size);
	tnr_put32(argument, row->status_at, run_command(file, row, argument));
	return 0;
}
