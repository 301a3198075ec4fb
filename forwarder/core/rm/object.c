// SPDX-License-Identifier: MIT
/* The tree of RM objects. Freeing one frees all below it, unannounced. */
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <stdlib.h>

/* nvos.h: NVOS32_ATTR2_GPU_CACHEABLE, and _P2P_GPU_CACHEABLE */
#define ATTR2_AT 28
#define ATTR2_GPU_CACHEABLE 0xc
#define ATTR2_GPU_CACHEABLE_YES 0x4
#define ATTR2_FOR_PEERS 0xc0

/* ctrl0000unix.h: where the controls that export objects list them */
#define CONTROL_EXPORT_OBJECT 0x3d05
#define EXPORT_OBJECT_AT 12
#define CONTROL_EXPORT_OBJECTS 0x3d0b
#define EXPORT_OBJECTS_AT 76
#define EXPORT_OBJECTS_MAX 512

static uint64_t key_of(uint32_t client, uint32_t handle)
{
	return (uint64_t)client << 32 | handle;
}

struct tnr_object *tnr_object_find(struct tnr_session *session, uint32_t client,
				   uint32_t handle)
{
	return tnr_map_get(&session->objects, key_of(client, handle));
}

struct tnr_object *tnr_object_device(struct tnr_object *object)
{
	while (object && object->class_id != NV01_DEVICE_0)
		object = object->parent;
	return object;
}

const struct tnr_object *tnr_object_child(const struct tnr_object *parent,
					  uint32_t class_id, uint32_t mask)
{
	const struct tnr_object *child = NULL;

	if (parent)
		LIST_FOREACH(child, &parent->children, sibling)
			if ((child->class_id & mask) == class_id)
				break;
	return child;
}

static void forget_leaf(struct tnr_session *session, struct tnr_object *object)
{
	struct tnr_region *region;

	if (object->channel)
		tnr_channel_destroy(session, object->channel);
	/* System memory stays for as long as it is mapped. */
	while ((region = LIST_FIRST(&object->mappings))) {
		LIST_REMOVE(region, object_entry);
		region->object = NULL;
	}
	if (object->registered)
		tnr_registration_put(object->registered);
	if (object->parent)
		LIST_REMOVE(object, sibling);
	tnr_map_remove(&session->objects,
		       key_of(object->client, object->handle));
	free(object);
}

static void forget(struct tnr_session *session, struct tnr_object *top)
{
	struct tnr_object *next = top, *leaf;

	while (next) {
		while (!LIST_EMPTY(&next->children))
			next = LIST_FIRST(&next->children);
		leaf = next;
		next = leaf == top ? NULL : leaf->parent;
		forget_leaf(session, leaf);
	}
}

void tnr_object_forget_file(struct tnr_session *session, uint32_t file)
{
	size_t i = session->objects.count;

	while (i--) {
		struct tnr_object *object = session->objects.entries[i].value;

		if (object->parent || (file && object->file != file))
			continue;
		tnr_mapping_end_devices(session, object);
		forget(session, object);
		i = session->objects.count;
	}
}

static struct tnr_object *add(struct tnr_session *session,
			      const struct tnr_exchange *exchange,
			      uint32_t client, uint32_t parent, uint32_t handle,
			      uint32_t class_id)
{
	struct tnr_object *object = tnr_object_find(session, client, handle);

	/* The driver has freed the old one along with something it depends on. */
	if (object)
		forget(session, object);

	object = tnr_zalloc(sizeof(*object));
	object->client = client;
	object->handle = handle;
	object->class_id = class_id;
	object->file = exchange->wire.file;
	object->parent = tnr_object_find(session, client, parent);
	if (!object->parent)
		object->parent = tnr_object_find(session, client, client);
	if (object->parent)
		LIST_INSERT_HEAD(&object->parent->children, object, sibling);
	tnr_map_put(&session->objects, key_of(client, handle), object);
	return object;
}

/*
 * libcuda keeps its semaphores in cached system memory. What the application
 * gets of that class is write-combined, or is set up for peers. Of libcuda's
 * own, only the pool of progress counters may be cached by the GPU.
 */
static void classify_system_memory(struct tnr_object *object,
				   const void *params)
{
	uint32_t coherency = tnr_get32(params, NV_MEMORY_ATTR_AT) >>
			     NV_ATTR_COHERENCY_SHIFT;
	uint32_t attr2 = tnr_get32(params, ATTR2_AT);

	object->write_combined = coherency == NV_COHERENCY_WRITE_COMBINE;
	if (!object->write_combined && !(attr2 & ATTR2_FOR_PEERS))
		object->region_flags = TNR_REGION_FLAGS;
	object->counters = object->region_flags &&
			   (attr2 & ATTR2_GPU_CACHEABLE) ==
				   ATTR2_GPU_CACHEABLE_YES;
}

static void allocated(struct tnr_session *session,
		      const struct tnr_exchange *exchange,
		      const struct nv_rm_alloc *alloc)
{
	const struct tnr_row *row = exchange->plan.inner;
	const uint8_t *params = tnr_plan_params(&exchange->plan, 1);
	bool root = nv_is_root_class(row->id);
	struct tnr_object *object = add(session, exchange,
					root ? alloc->object : alloc->client,
					alloc->parent, alloc->object, row->id);

	if (row->id == NV01_MEMORY_SYSTEM && params)
		classify_system_memory(object, params);
	else if (row->id == RM_USER_SHARED_DATA)
		object->region_flags = TNR_REGION_FLAGS;
	else if (row->flags & TNR_ROW_CHANNEL && params)
		tnr_channel_create(session, object, params);
	else if (row->flags & TNR_ROW_USERMODE)
		/* The first byte asks for BAR1, which serves only to ring. */
		object->region_flags =
			TNR_REGION_USERMODE |
			(params && *params ? 0 : TNR_REGION_ERRORS);
}

static void note_success(struct tnr_session *session,
			 struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const struct nv_rm_alloc_memory *memory =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	const void *token = tnr_plan_control(
		plan, NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN, 4);
	struct tnr_object *object;

	if (alloc) {
		allocated(session, exchange, alloc);
	} else if (memory) {
		object = add(session, exchange, memory->client, memory->parent,
			     memory->object, memory->class_id);
		object->registered = exchange->registered;
		exchange->registered = NULL;
	} else if (heap &&
		   tnr_get32(heap, NV_HEAP_FUNCTION_AT) == NV_HEAP_ALLOC_SIZE) {
		add(session, exchange, tnr_get32(heap, 0), tnr_get32(heap, 4),
		    tnr_get32(heap, NV_HEAP_MEMORY_AT),
		    NV_ATTR_LOCATION(tnr_get32(heap, NV_HEAP_ATTR_AT)) ==
				    NV_LOCATION_VIDEO ?
			    NV01_MEMORY_LOCAL_USER :
			    NV01_MEMORY_SYSTEM);
	} else if (token) {
		object = tnr_object_find(session, control->client,
					 control->object);
		if (object && object->channel)
			tnr_channel_set_token(object->channel,
					      tnr_get32(token, 0));
	} else if (plan->uvm) {
		tnr_uvm_after(session, plan);
	}
}

static struct tnr_object *find_freed(struct tnr_session *session,
				     const struct tnr_plan *plan)
{
	const struct nv_rm_free *call = tnr_plan_escape(plan, NV_ESC_RM_FREE);

	return call ? tnr_object_find(session, call->client, call->object) :
		      NULL;
}

void tnr_object_after(struct tnr_session *session,
		      struct tnr_exchange *exchange, bool succeeded)
{
	struct tnr_object *freed = find_freed(session, &exchange->plan);

	if (freed && succeeded)
		forget(session, freed);
	else if (freed)
		freed->frees -= freed->frees > 0;
	else if (succeeded)
		note_success(session, exchange);
	tnr_mapping_after(session, exchange, succeeded);
	if (succeeded)
		tnr_staging_after(session, exchange);
	tnr_channel_bind_all(session);
}

static bool is_host_memory(struct tnr_session *session, uint32_t client,
			   uint32_t handle)
{
	const struct tnr_object *object =
		tnr_object_find(session, client, handle);

	return object &&
	       (object->class_id == NV01_MEMORY_SYSTEM || object->registered);
}

/* Another process's launches would not wait for this one's stores. */
static bool exports_host_memory(struct tnr_session *session,
				const struct tnr_plan *plan)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const void *one = tnr_plan_control(plan, CONTROL_EXPORT_OBJECT,
					   EXPORT_OBJECT_AT + 4);
	const void *many =
		tnr_plan_control(plan, CONTROL_EXPORT_OBJECTS,
				 EXPORT_OBJECTS_AT + 4 * EXPORT_OBJECTS_MAX);

	for (size_t i = 0; many && i < EXPORT_OBJECTS_MAX; i++)
		if (is_host_memory(session, control->client,
				   tnr_get32(many, EXPORT_OBJECTS_AT + 4 * i)))
			return true;
	return one && is_host_memory(session, control->client,
				     tnr_get32(one, EXPORT_OBJECT_AT));
}

uint32_t tnr_object_before(struct tnr_session *session,
			   struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	struct tnr_object *freed = find_freed(session, plan);

	if (exports_host_memory(session, plan)) {
		tnr_log("host memory cannot be exported to another process; device memory can");
		return NV_ERR_NOT_SUPPORTED;
	}
	if (freed) {
		tnr_mapping_end_devices(session, freed);
		freed->frees++;
	}
	if (plan->uvm)
		tnr_uvm_before(session, plan);
	return tnr_mapping_before(session, exchange);
}
