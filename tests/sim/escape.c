/* SPDX-License-Identifier: MIT */
/* The ioctls of /dev/nvidiactl and /dev/nvidiaN. */
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/base/log.h"
#include "tests/sim/sim.h"

#define VERSION_REPLY_AT 4
#define VERSION_TEXT_AT 8
#define VERSION_TEXT_SIZE 64
#define VERSION_QUERY '2'

static int list_cards(struct card_info *cards, size_t size)
{
	if (size / sizeof(*cards) < sim_host->gpu_count)
		return -EINVAL;

	memset(cards, 0, size);
	for (unsigned int gpu = 0; gpu < sim_host->gpu_count; gpu++)
		cards[gpu] = (struct card_info){
			.valid = 1,
			.bus = sim_gpu_bus(gpu),
			.vendor = 0x10de,
			.device = sim_host->chip,
			.gpu_id = sim_gpu_id(gpu),
			.minor = sim_host->minors[gpu],
		};
	return 0;
}

static int check_version(char *call)
{
	char *text = call + VERSION_TEXT_AT;
	bool same = !strncmp(text, sim_host->version, VERSION_TEXT_SIZE);

	tnr_put32(call, VERSION_REPLY_AT, 1);
	snprintf(text, VERSION_TEXT_SIZE, "%s", sim_host->version);
	return same || tnr_get32(call, 0) == VERSION_QUERY ? 0 : -EINVAL;
}

static int register_ctl(struct sim_file *file, int fd)
{
	const struct sim_file *ctl = sim_file_of(fd);

	if (!ctl || ctl == file || ctl->node != TNR_NODE_CTL ||
	    file->ctl_serial)
		return -EINVAL;
	file->ctl_serial = ctl->serial;
	return 0;
}

static struct sim_object *find_keyed(uint32_t class_id, uint32_t client,
				     uint32_t parent, uint64_t key)
{
	sim_for_each_object(object)
		if (object->class_id == class_id && object->client == client &&
		    object->parent == parent && object->key == key)
			return object;
	return NULL;
}

static uint32_t free_keyed(uint32_t class_id, uint32_t client, uint32_t parent,
			   uint64_t key)
{
	struct sim_object *object = find_keyed(class_id, client, parent, key);

	if (!object)
		return STATUS_NOT_FOUND;
	sim_object_free(object);
	return NV_OK;
}

static uint32_t alloc_os_event(const struct sim_file *file,
			       const struct os_event *call)
{
	if (find_keyed(SIM_CLASS_OS_EVENT, call->client, 0, call->key))
		return NV_ERR_INVALID_ARGUMENT;
	sim_object_add(&(struct sim_object){ .file = file->serial,
					     .client = call->client,
					     .class_id = SIM_CLASS_OS_EVENT,
					     .key = call->key });
	return NV_OK;
}

static uint32_t free_os_event(const struct os_event *call)
{
	return free_keyed(SIM_CLASS_OS_EVENT, call->client, 0, call->key);
}

static uint32_t find_own(const struct sim_file *file, uint32_t client,
			 uint32_t handle, struct sim_object **object)
{
	if (!sim_client_find(file, client))
		return NV_ERR_INVALID_CLIENT;
	*object = sim_object_find(client, handle);
	return *object ? NV_OK : STATUS_NOT_FOUND;
}

static uint32_t free_object(const struct sim_file *file,
			    const struct nv_rm_free *call)
{
	struct sim_object *object;
	uint32_t status = find_own(file, call->client, call->object, &object);

	if (status)
		return status;
	sim_object_free(object);
	sim_channels_prune();
	return NV_OK;
}

static uint32_t share_object(const struct sim_file *file,
			     const struct share_object *call)
{
	struct sim_object *object;
	uint32_t status = find_own(file, call->client, call->object, &object);

	if (status)
		return status;
	object->share_type = call->type;
	object->share_target = call->target;
	return NV_OK;
}

static bool may_duplicate(const struct sim_object *source,
			  const struct sim_object *copy)
{
	switch (source->share_type) {
	case SHARE_ALL:
		return true;
	case SHARE_SAME_USER:
		return source->uid == copy->uid;
	case SHARE_CLIENT:
		return source->share_target == copy->client;
	default:
		return source->pid == copy->pid;
	}
}

static uint32_t duplicate_object(const struct sim_file *file,
				 struct nv_rm_dup_object *call)
{
	struct sim_object *source, copy;
	uint32_t status;

	sim_files_reap();
	source = sim_object_find(call->source_client, call->source_object);
	if (!source)
		return STATUS_NOT_FOUND;
	status = sim_object_prepare(&copy, sim_client_find(file, call->client),
				    call->parent, call->object,
				    source->class_id);
	if (status)
		return status;
	if (!may_duplicate(source, &copy))
		return NV_ERR_INSUFFICIENT_PERMISSIONS;
	if (source->memory.kind == SIM_MEMORY_NONE)
		return NV_ERR_NOT_SUPPORTED;

	copy.memory = source->memory;
	call->object = sim_object_add(&copy)->handle;
	return NV_OK;
}

static uint32_t node_that_maps(const struct sim_object *object)
{
	if (object->memory.kind == SIM_MEMORY_SYSTEM)
		return TNR_NODE_CTL;
	return sim_host->minors[object->gpu];
}

static uint32_t map_memory(const struct sim_file *file,
			   struct nv_rm_map_memory *call)
{
	const struct sim_file *target = sim_file_of(call->fd);
	uint64_t in_page = call->offset % TNR_PAGE_SIZE;
	struct sim_object *object, *armed;
	uint32_t status = find_own(file, call->client, call->memory, &object);

	if (status)
		return status;
	if (object->memory.kind == SIM_MEMORY_PINNED)
		return NV_ERR_NOT_SUPPORTED;
	if (!target || target->node != node_that_maps(object) ||
	    !call->length ||
	    !tnr_fits(call->offset, call->length, object->memory.size))
		return NV_ERR_INVALID_ARGUMENT;
	if (sim_object_of_file(target->serial, SIM_CLASS_ARMED))
		return NV_ERR_STATE_IN_USE;

	armed = sim_object_add(&(struct sim_object){
		.file = target->serial,
		.class_id = SIM_CLASS_ARMED,
		.key = call->offset - in_page,
		.size = ROUND_UP(in_page + call->length, TNR_PAGE_SIZE),
		.memory = object->memory,
	});
	if ((call->flags & NV_MAP_ACCESS_MASK) == NV_MAP_ACCESS_READ_ONLY)
		armed->memory.read_only = true;

	call->map_id = SIM_FIRST_MAP_ID + object->memory.start + call->offset;
	sim_object_add(&(struct sim_object){ .file = object->file,
					     .client = call->client,
					     .parent = call->memory,
					     .class_id = SIM_CLASS_MAP_ID,
					     .key = call->map_id });
	return NV_OK;
}

static uint32_t rename_mapping(const struct rename_mapping *call)
{
	struct sim_object *mapping = find_keyed(SIM_CLASS_MAP_ID, call->client,
						call->memory, call->old_id);

	if (!mapping)
		return STATUS_NOT_FOUND;
	mapping->key = call->new_id;
	return NV_OK;
}

static uint32_t unmap_memory(const struct nv_rm_unmap_memory *call)
{
	return free_keyed(SIM_CLASS_MAP_ID, call->client, call->memory,
			  call->map_id);
}

/* It only finds the channels. As the driver may, it lets anyone name any. */
static uint32_t idle_channels(const struct idle_channels *call)
{
	const size_t size = call->count * sizeof(uint32_t);
	const uint32_t *clients = sim_pointer(call->clients, size);
	const uint32_t *channels = sim_pointer(call->channels, size);

	sim_pointer(call->devices, size);
	for (uint32_t i = 0; i < call->count; i++)
		if (!sim_object_find(clients[i], channels[i]))
			return STATUS_NOT_FOUND;
	return NV_OK;
}

/* As graphics gets its GPU addresses, but only at one that the caller gives. */
static uint32_t map_for_gpu(const struct sim_file *file, const void *call,
			    uint32_t status_at)
{
	const uint64_t address = tnr_get64(call, status_at - sizeof(address));
	const struct map_dma *map = call;
	struct sim_object *object;
	struct sim_range *range;
	uint32_t status = find_own(file, map->client, map->memory, &object);

	if (status)
		return status;
	if (sim_range_find(address, map->length))
		return STATUS_ADDRESS_IN_USE;
	range = sim_range_add(SIM_RANGE_EXTERNAL, file->serial, address,
			      map->length);
	return sim_view_open(&range->view, &object->memory, map->offset,
			     map->length, NULL) ?
		       NV_ERR_INVALID_ARGUMENT :
		       NV_OK;
}

/* For the escapes that have a status field. */
static uint32_t call_manager(struct sim_file *file, uint32_t escape, void *call)
{
	switch (escape) {
	case NV_ESC_RM_ALLOC:
		return sim_alloc(file, call);
	case NV_ESC_RM_ALLOC_MEMORY:
		return sim_alloc_descriptor(file, call);
	case NV_ESC_RM_FREE:
		return free_object(file, call);
	case NV_ESC_RM_CONTROL:
		return sim_control(file, call);
	case NV_ESC_RM_SHARE:
		return share_object(file, call);
	case NV_ESC_RM_DUP_OBJECT:
		return duplicate_object(file, call);
	case NV_ESC_RM_IDLE_CHANNELS:
		return idle_channels(call);
	case NV_ESC_RM_MAP_MEMORY:
		return map_memory(file, call);
	case ESCAPE_MAP_DMA:
		return map_for_gpu(
			file, call,
			tnr_abi_row(sim_abi, TNR_ABI_ESCAPE, escape)->status_at);
	case NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO:
		return rename_mapping(call);
	case NV_ESC_RM_UNMAP_MEMORY:
		return unmap_memory(call);
	case NV_ESC_ALLOC_OS_EVENT:
		return alloc_os_event(file, call);
	case NV_ESC_FREE_OS_EVENT:
		return free_os_event(call);
	case NV_ESC_RM_GET_EVENT_DATA:
		/* No event here carries data. */
		sim_pointer(tnr_get64(call, 0), 16);
		return NV_ERR_OPERATING_SYSTEM;
	default:
		tnr_debug("simulator: no escape %#x", escape);
		return NV_ERR_NOT_SUPPORTED;
	}
}

static int alloc_in_short_form(struct sim_file *file, void *argument)
{
	const size_t common = offsetof(struct nv_rm_alloc, rights);
	struct nv_rm_alloc call = { 0 };

	memcpy(&call, argument, common);
	tnr_put32(argument, NV_SHORT_ALLOC_STATUS_AT, sim_alloc(file, &call));
	memcpy(argument, &call, common);
	return 0;
}

int sim_escape(struct sim_file *file, uint32_t request, void *argument)
{
	uint32_t escape = _IOC_NR(request), size = _IOC_SIZE(request);
	const struct tnr_row *row =
		tnr_abi_row(sim_abi, TNR_ABI_ESCAPE, escape);
	bool on_ctl = file->node == TNR_NODE_CTL;

	sim_pointer((uintptr_t)argument, size);
	if (!row || !(row->flags & (on_ctl ? TNR_ROW_ON_CTL : TNR_ROW_ON_GPU)))
		return -EINVAL;
	if (escape == NV_ESC_RM_ALLOC && size == NV_SHORT_ALLOC_SIZE)
		return alloc_in_short_form(file, argument);
	if (row->flags & TNR_ROW_ARRAY ? size % row->size : size != row->size)
		return -EINVAL;

	switch (escape) {
	case NV_ESC_CARD_INFO:
		return list_cards(argument, size);
	case NV_ESC_CHECK_VERSION_STR:
		return check_version(argument);
	case NV_ESC_REGISTER_FD:
		return register_ctl(file, tnr_get32(argument, 0));
	case ESCAPE_NUMA_INFO:
		memset(argument, 0, size);
		tnr_put32(argument, 0, -1);
		return 0;
	case ESCAPE_WAIT_OPEN:
		memset(argument, 0, size);
		return 0;
	case NV_ESC_SYS_PARAMS:
	case ESCAPE_ATTACH_GPUS:
		return 0;
	}

	if (row->status_at == TNR_NO_STATUS)
		return -EINVAL;
	tnr_put32(argument, row->status_at,
		  call_manager(file, escape, argument));
	return 0;
}
