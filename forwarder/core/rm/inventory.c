// SPDX-License-Identifier: MIT
#include "forwarder/core/rm/inventory.h"
#include "forwarder/core/rm/private.h"
#include "lib/abi/cost.h"

struct entry {
	uint32_t client, handle, parent;
	uint64_t bytes;
	bool shared;
};

static uint64_t key_of(uint32_t client, uint32_t handle)
{
	return (uint64_t)client << 32 | handle;
}

static struct entry *get_entry(struct tnr_inventory *inventory, uint32_t client,
			       uint32_t handle)
{
	const uint64_t key = key_of(client, handle);
	struct entry *entry = tnr_map_get(&inventory->objects, key);

	if (entry)
		return entry;
	entry = tnr_zalloc(sizeof(*entry));
	*entry = (struct entry){ client, handle, .parent = handle };
	tnr_map_put(&inventory->objects, key, entry);
	return entry;
}

static void forget(struct tnr_inventory *inventory, uint32_t client,
		   uint32_t handle)
{
	free(tnr_map_remove(&inventory->objects, key_of(client, handle)));
}

static void note_gpu(struct tnr_inventory *inventory,
		     const struct tnr_plan *plan)
{
	const struct nv_uvm_gpu_space *space =
		tnr_plan_uvm(plan, UVM_REGISTER_GPU_VASPACE);
	const void *uuid = space ?: tnr_plan_uvm(plan, UVM_REGISTER_GPU);
	struct tnr_inventory_gpu *gpu = inventory->gpus;
	const struct tnr_inventory_gpu *end = gpu + inventory->gpu_count;

	if (!uuid)
		return;
	while (gpu < end && memcmp(gpu->uuid, uuid, sizeof(gpu->uuid)))
		gpu++;
	if (gpu == inventory->gpus + TNR_PARK_MAX_GPUS)
		return;
	inventory->gpu_count += gpu == end;
	memcpy(gpu->uuid, uuid, sizeof(gpu->uuid));
	if (space) {
		gpu->client = space->client;
		gpu->space = space->space;
	}
}

/* These name many objects, so their whole client counts as sharing. */
static bool passes_by_fd(const struct nv_rm_control *control)
{
	switch (control->command) {
	case NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECT_TO_FD:
	case NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECTS_TO_FD:
	case NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECT_FROM_FD:
	case NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECTS_FROM_FD:
		return true;
	default:
		return false;
	}
}

static void note_object(struct tnr_inventory *inventory,
			const struct tnr_rm *rm, const struct tnr_plan *plan,
			const struct tnr_object_place *place)
{
	const struct nv_rm_dup_object *copy =
		tnr_plan_escape(plan, NV_ESC_RM_DUP_OBJECT);
	const uint64_t bytes = tnr_plan_cost(plan).gpu_bytes;
	const bool foreign =
		copy && !tnr_object_find(&rm->objects, copy->source_client, 0);
	struct entry *entry;

	forget(inventory, place->client, place->handle);
	if (!bytes && !foreign)
		return;
	entry = get_entry(inventory, place->client, place->handle);
	entry->bytes = bytes;
	entry->shared = foreign;
	/* The tree has no duplicates of those. */
	if (foreign)
		entry->parent = place->parent;
}

void tnr_inventory_note(struct tnr_inventory *inventory,
			const struct tnr_rm *rm, const struct tnr_plan *plan)
{
	const struct nv_rm_control *control =
		tnr_plan_escape(plan, NV_ESC_RM_CONTROL);
	const struct nv_rm_free *freed = tnr_plan_escape(plan, NV_ESC_RM_FREE);
	const void *share = tnr_plan_escape(plan, NV_ESC_RM_SHARE);
	struct tnr_object_place place;

	if (plan->uvm)
		note_gpu(inventory, plan);
	else if (freed)
		forget(inventory, freed->client, freed->object);
	else if (share)
		get_entry(inventory, tnr_get32(share, 0), tnr_get32(share, 4))
			->shared = true;
	else if (control && passes_by_fd(control))
		get_entry(inventory, control->client, control->client)->shared =
			true;
	else if (tnr_object_place_of(plan, &place))
		note_object(inventory, rm, plan, &place);
}

static void count_object(const struct tnr_inventory *inventory,
			 const struct tnr_rm *rm, const struct entry *entry,
			 struct tnr_park_inventory *result)
{
	const struct tnr_object *object =
		tnr_object_find(&rm->objects, entry->client, entry->parent);

	if (!object)
		return;
	result->flags |= entry->shared ? TNR_PARK_SHARES : 0;
	for (uint32_t i = 0; i < inventory->gpu_count; i++) {
		const struct tnr_inventory_gpu *gpu = &inventory->gpus[i];
		const struct tnr_object *space =
			tnr_object_find(&rm->objects, gpu->client, gpu->space);

		if (space &&
		    tnr_object_device(space) == tnr_object_device(object))
			result->gpus[i].bytes += entry->bytes;
	}
}

void tnr_inventory_count(const struct tnr_inventory *inventory,
			 const struct tnr_rm *rm,
			 struct tnr_park_inventory *result)
{
	*result = (struct tnr_park_inventory){ .gpu_count =
						       inventory->gpu_count };
	for (uint32_t i = 0; i < inventory->gpu_count; i++)
		memcpy(result->gpus[i].uuid, inventory->gpus[i].uuid,
		       sizeof(result->gpus[i].uuid));
	for (size_t i = 0; i < inventory->objects.count; i++)
		count_object(inventory, rm, inventory->objects.entries[i].value,
			     result);
	for (size_t i = 0; i < rm->mappings.count; i++) {
		const struct tnr_rm_mapping *mapping =
			rm->mappings.entries[i].value;

		if (mapping->spec.kind == TNR_KIND_MANAGED)
			result->flags |= TNR_PARK_MANAGED;
		else if (mapping->is_registered)
			result->pinned_bytes +=
				mapping->memory->pages * TNR_PAGE_SIZE;
	}
}

void tnr_inventory_clear(struct tnr_inventory *inventory)
{
	tnr_map_free_with_values(&inventory->objects);
	*inventory = (struct tnr_inventory){ 0 };
}
