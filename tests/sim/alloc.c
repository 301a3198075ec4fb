/* SPDX-License-Identifier: MIT */
/* How an object of each class is made. */
#include <unistd.h>

#include "lib/abi/effect.h"
#include "lib/base/log.h"
#include "tests/sim/sim.h"

/* What the driver leaves in an event's parameters: one of its own pointers. */
#define KERNEL_ADDRESS 0xffff8cdc99de2908

#define DESCRIPTOR_MAPPING(flags) ((flags) >> 30)
#define DESCRIPTOR_NO_MAP 1

const uint32_t sim_classes[] = {
	NV01_MEMORY_SYSTEM,
	NV01_MEMORY_LOCAL_USER,
	NV01_EVENT_OS_EVENT,
	NV01_DEVICE_0,
	RM_USER_SHARED_DATA,
	NV20_SUBDEVICE_0,
	CLASS_BINARY_API,
	CLASS_DIAGNOSTICS,
	CLASS_CONTEXT_SHARE,
	CLASS_VA_SPACE,
	CLASS_CHANNEL_GROUP,
	CLASS_USERMODE,
	CLASS_CHANNEL,
	CLASS_COPY,
	AMPERE_SMC_PARTITION_REF,
	AMPERE_SMC_EXEC_PARTITION_REF,
	CLASS_DEBUGGER,
	CLASS_PROFILER,
	NV_EVENT_BUFFER,
	NV01_MEMORY_DEVICELESS,
	NV50_THIRD_PARTY_P2P,
	CLASS_3D,
	CLASS_COMPUTE,
};

const unsigned int sim_class_count = ARRAY_SIZE(sim_classes);

/* Returns Hopper's number for it, or 0 if this chip has no such class. */
static uint32_t find_class(uint32_t class_id)
{
	for (unsigned int i = 0; i < sim_class_count; i++)
		if (sim_class_on(sim_host->chip, sim_classes[i]) == class_id)
			return sim_classes[i];
	return 0;
}

/* Returns 0 if any will do. */
static uint32_t class_of_parent(uint32_t class_id)
{
	switch (class_id) {
	case NV01_DEVICE_0:
		return NV01_ROOT_CLIENT;
	case NV20_SUBDEVICE_0:
	case CLASS_VA_SPACE:
	case CLASS_CHANNEL_GROUP:
		return NV01_DEVICE_0;
	case CLASS_USERMODE:
	case RM_USER_SHARED_DATA:
	case AMPERE_SMC_PARTITION_REF:
		return NV20_SUBDEVICE_0;
	case AMPERE_SMC_EXEC_PARTITION_REF:
		return AMPERE_SMC_PARTITION_REF;
	case CLASS_CHANNEL:
	case CLASS_CONTEXT_SHARE:
		return CLASS_CHANNEL_GROUP;
	case CLASS_COPY:
	case CLASS_3D:
	case CLASS_COMPUTE:
		return CLASS_CHANNEL;
	default:
		return 0;
	}
}

static uint32_t alloc_client(const struct sim_file *file,
			     struct nv_rm_alloc *call, void *params)
{
	uint32_t handle = sim_host->next_client++;

	sim_object_add(&(struct sim_object){ .file = file->serial,
					     .client = handle,
					     .handle = handle,
					     .class_id = NV01_ROOT_CLIENT,
					     .pid = getpid(),
					     .uid = geteuid() });
	call->object = handle;
	call->class_id = NV01_ROOT_CLIENT;
	if (params)
		tnr_put32(params, 0, handle);
	return NV_OK;
}

static bool video_memory_fits(unsigned int gpu, uint64_t size)
{
	return tnr_fits(sim_video_memory_used(gpu, 0), size, SIM_VIDEO_MEMORY);
}

static uint32_t init_memory(struct sim_object *object, void *params)
{
	bool video = object->class_id == NV01_MEMORY_LOCAL_USER;
	uint64_t size = params ? tnr_get64(params, MEMORY_SIZE_AT) : 0;

	if (!size)
		return NV_ERR_INVALID_ARGUMENT;
	if (size > SIM_VIDEO_MEMORY)
		return NV_ERR_NO_MEMORY;
	if (video && !video_memory_fits(object->gpu, size)) {
		sim_files_reap();
		if (!video_memory_fits(object->gpu, size))
			return NV_ERR_NO_MEMORY;
	}

	object->memory = sim_memory_create(
		video ? SIM_MEMORY_VIDEO : SIM_MEMORY_SYSTEM, size);
	object->memory.gpu = object->gpu;
	object->charged = video;
	tnr_put64(params, MEMORY_SIZE_AT, object->memory.size);
	tnr_put64(params, MEMORY_LIMIT_AT, object->memory.size - 1);
	return NV_OK;
}

static uint32_t init_shared_data(struct sim_object *object)
{
	/* cl00de.h of 535: a sequence number, then BAR1's size and free part. */
	const uint32_t data[] = { 2, SIM_BAR1_SIZE >> 10, SIM_BAR1_SIZE >> 10 };

	object->memory = sim_memory_create(SIM_MEMORY_SYSTEM, TNR_PAGE_SIZE);
	object->memory.read_only = true;
	if (pwrite(sim_host->arena_fd, data, sizeof(data),
		   object->memory.start) < 0)
		return NV_ERR_NO_MEMORY;
	return NV_OK;
}

/* Sets the key of @object to the file that gets its events. */
static uint32_t init_event(struct sim_object *object,
			   struct event_params *params)
{
	if (!params)
		return NV_ERR_INVALID_ARGUMENT;
	sim_for_each_object(event) {
		if (event->class_id == SIM_CLASS_OS_EVENT &&
		    event->client == object->client &&
		    event->key == (uint32_t)params->key) {
			object->key = event->file;
			params->key = KERNEL_ADDRESS;
			return NV_OK;
		}
	}
	return STATUS_NOT_FOUND;
}

static uint32_t init_object(struct sim_object *object, void *params)
{
	if (!sim_mig_allows(object))
		return NV_ERR_INSUFFICIENT_PERMISSIONS;

	switch (object->class_id) {
	case AMPERE_SMC_PARTITION_REF:
	case AMPERE_SMC_EXEC_PARTITION_REF:
		return sim_mig_take(object, params);
	case NV01_DEVICE_0:
		object->gpu = params ? tnr_get32(params, 0) : 0;
		return object->gpu < sim_host->gpu_count ?
			       NV_OK :
			       NV_ERR_INVALID_ARGUMENT;
	case NV01_MEMORY_SYSTEM:
	case NV01_MEMORY_DEVICELESS:
	case NV01_MEMORY_LOCAL_USER:
		return init_memory(object, params);
	case RM_USER_SHARED_DATA:
		return init_shared_data(object);
	case CLASS_USERMODE:
		object->memory = *sim_gpu_registers(object->gpu);
		return NV_OK;
	case NV01_EVENT_OS_EVENT:
		return init_event(object, params);
	case CLASS_CHANNEL:
		return params ? sim_channel_create(object, params) :
				NV_ERR_INVALID_ARGUMENT;
	default:
		return NV_OK;
	}
}

uint32_t sim_alloc(struct sim_file *file, struct nv_rm_alloc *call)
{
	const struct tnr_row *row =
		tnr_abi_row(sim_abi, TNR_ABI_CLASS, call->class_id);
	uint32_t class_id = find_class(call->class_id);
	uint32_t parent_class = class_of_parent(class_id);
	struct sim_object model, *object;
	void *params = NULL;
	uint32_t status;

	if (!row)
		sim_die("class %#x is in no table", call->class_id);
	if (call->params && row->size)
		params = sim_pointer(call->params, row->size);
	if (call->rights)
		sim_pointer(call->rights, sizeof(uint32_t));

	if (call->class_id == NV01_ROOT_CLIENT ||
	    call->class_id <= NV01_ROOT_NON_PRIV)
		return alloc_client(file, call, params);
	if (!class_id) {
		tnr_debug("simulator: no class %#x", call->class_id);
		return NV_ERR_NOT_SUPPORTED;
	}

	status = sim_object_prepare(&model, sim_client_find(file, call->client),
				    call->parent, call->object, class_id);
	if (status)
		return status;
	if (parent_class &&
	    sim_object_find(call->client, call->parent)->class_id !=
		    parent_class)
		return STATUS_INVALID_PARENT;

	object = sim_object_add(&model);
	status = init_object(object, params);
	if (status)
		sim_object_free(object);
	else
		call->object = object->handle;
	return status;
}

/* It makes an object with no memory. */
static uint32_t tell_size(const struct sim_file *file,
			  struct nv_rm_alloc_memory *call)
{
	struct sim_object model;
	uint32_t status =
		sim_object_prepare(&model, sim_client_find(file, call->client),
				   call->parent, call->object, call->class_id);

	if (!status)
		sim_object_add(&model);
	call->limit = SIM_VIDEO_MEMORY - 1;
	return status;
}

uint32_t sim_alloc_descriptor(struct sim_file *file,
			      struct nv_rm_alloc_memory *call)
{
	uint64_t size = ROUND_UP(call->limit + 1, TNR_PAGE_SIZE);
	struct sim_object model;
	uint32_t status;

	if (call->class_id == NV01_MEMORY_LOCAL_PRIVILEGED)
		sim_die("a client has got an object for all registers");
	if (call->class_id == NV01_MEMORY_LOCAL_USER)
		return tell_size(file, call);
	if (call->class_id != NV01_MEMORY_SYSTEM_OS_DESCRIPTOR ||
	    call->memory % TNR_PAGE_SIZE)
		return NV_ERR_NOT_SUPPORTED;
	if (DESCRIPTOR_MAPPING(call->flags) != DESCRIPTOR_NO_MAP)
		return STATUS_INVALID_FLAGS;
	sim_pointer(call->memory, size);

	status = sim_object_prepare(&model, sim_client_find(file, call->client),
				    call->parent, call->object, call->class_id);
	if (status)
		return status;
	model.memory = (struct sim_memory){
		.kind = SIM_MEMORY_PINNED,
		.start = call->memory,
		.size = size,
		.pid = getpid(),
		.read_only = call->flags & NV_ALLOC_MEMORY_READ_ONLY,
	};
	call->object = sim_object_add(&model)->handle;
	return NV_OK;
}
