// SPDX-License-Identifier: MIT
/*
 * CPU mappings of RM objects.
 *
 * The driver names each by a map id, which is a physical address of the GPU
 * host. The client gets an alias, and a renaming changes only that.
 *
 * Video memory is mapped through a window in a BAR. When the mapping or its
 * object goes, the driver hands that window to anyone, and leaves our pages
 * pointing at it. So neither may go before the region has ended.
 */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#include <stdlib.h>

#define FIRST_ALIAS (1ULL << 44)

struct tnr_cpu_mapping {
	LIST_ENTRY(tnr_cpu_mapping) entry;
	uint32_t client, device, memory;
	uint64_t alias, real;
	/* The driver has yet to answer. */
	bool pending;
	/* Whether it is a window in a BAR, and the region that maps that. */
	bool window;
	uint32_t region;
};

static struct tnr_cpu_mapping *find(const struct tnr_objects *objects,
				    uint32_t client, uint32_t memory,
				    uint64_t alias)
{
	struct tnr_cpu_mapping *mapping;

	LIST_FOREACH(mapping, &objects->mappings, entry)
		if (mapping->client == client && mapping->memory == memory &&
		    mapping->alias == alias && !mapping->pending)
			break;
	return mapping;
}

static void drop(struct tnr_objects *objects, struct tnr_cpu_mapping *mapping)
{
	LIST_REMOVE(mapping, entry);
	objects->mapping_count--;
	free(mapping);
}

static bool ends_with(const struct tnr_objects *objects,
		      const struct tnr_cpu_mapping *mapping, uint32_t client,
		      uint32_t top)
{
	const struct tnr_object_tree *tree = &objects->tree;
	const struct tnr_object *freed = tnr_object_find(tree, client, top);

	return mapping->client == client &&
	       (tnr_object_lies_under(tnr_object_find(tree, client,
						      mapping->memory),
				      freed) ||
		tnr_object_lies_under(
			tnr_object_find(tree, client, mapping->device), freed));
}

static bool has_objects(const struct tnr_objects *objects,
			const struct tnr_cpu_mapping *mapping)
{
	return tnr_object_find(&objects->tree, mapping->client,
			       mapping->memory) &&
	       tnr_object_find(&objects->tree, mapping->client,
			       mapping->device);
}

static bool is_open_window(const struct tnr_worker *worker,
			   const struct tnr_cpu_mapping *mapping)
{
	return mapping->window &&
	       (mapping->pending ||
		tnr_map_get(&worker->regions, mapping->region));
}

bool tnr_mappings_pins(const struct tnr_worker *worker, uint32_t client,
		       uint32_t top)
{
	const struct tnr_cpu_mapping *mapping;

	LIST_FOREACH(mapping, &worker->objects.mappings, entry)
		if (is_open_window(worker, mapping) &&
		    ends_with(&worker->objects, mapping, client, top))
			break;
	return mapping;
}

void tnr_mappings_prune(struct tnr_objects *objects)
{
	struct tnr_cpu_mapping *mapping, *next;

	for (mapping = LIST_FIRST(&objects->mappings); mapping;
	     mapping = next) {
		next = LIST_NEXT(mapping, entry);
		if (!mapping->pending && !has_objects(objects, mapping))
			drop(objects, mapping);
	}
}

static bool is_doomed(const struct tnr_objects *objects,
		      const struct tnr_cpu_mapping *mapping)
{
	const struct tnr_object_tree *tree = &objects->tree;

	return tnr_objects_are_freeing(objects,
				       tnr_object_find(tree, mapping->client,
						       mapping->memory)) ||
	       tnr_objects_are_freeing(objects,
				       tnr_object_find(tree, mapping->client,
						       mapping->device));
}

static bool reserve(struct tnr_request *request,
		    const struct tnr_cpu_mapping *model)
{
	struct tnr_objects *objects = &request->worker->objects;

	if (objects->mapping_count == TNR_MAX_MAPPINGS)
		return tnr_ioctl_refuse(request, NV_ERR_INSUFFICIENT_RESOURCES,
					"the process has too many mappings");
	request->mapping = tnr_zalloc(sizeof(*model));
	*request->mapping = *model;
	request->mapping->pending = true;
	LIST_INSERT_HEAD(&objects->mappings, request->mapping, entry);
	objects->mapping_count++;
	return true;
}

static bool admit_map(struct tnr_request *request,
		      const struct nv_rm_map_memory *call)
{
	const struct tnr_objects *objects = &request->worker->objects;
	const struct tnr_device_file *file =
		tnr_map_get(&request->worker->files, (uint32_t)call->fd);
	const struct tnr_cpu_mapping model = {
		.client = call->client,
		.device = call->device,
		.memory = call->memory,
		.window = file && file->node != TNR_NODE_CTL,
	};

	if (!has_objects(objects, &model) || is_doomed(objects, &model))
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"the object is not this process's");
	return reserve(request, &model);
}

static bool admit_unmap(struct tnr_request *request,
			struct nv_rm_unmap_memory *call)
{
	struct tnr_objects *objects = &request->worker->objects;
	struct tnr_cpu_mapping *mapping =
		find(objects, call->client, call->memory, call->map_id);

	if (!mapping)
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"there is no such mapping");
	if (is_open_window(request->worker, mapping))
		return tnr_ioctl_refuse(request, NV_ERR_STATE_IN_USE,
					"video memory is still mapped");
	request->alias = call->map_id;
	call->map_id = mapping->real;
	/* At once: a second unmap could take the window from its next user. */
	drop(objects, mapping);
	return true;
}

static bool answer_renaming(struct tnr_request *request,
			    const struct nv_rm_update_mapping *call)
{
	struct tnr_cpu_mapping *mapping = find(&request->worker->objects,
					       call->client, call->memory,
					       call->old_id);

	if (!mapping)
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"there is no such mapping");
	mapping->alias = call->new_id;
	tnr_plan_set_status(&request->plan, NV_OK);
	return false;
}

bool tnr_mappings_admit(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	const struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	void *argument = plan->pieces[0].data;
	struct tnr_plan_mapping planned;

	if (tnr_plan_escape(plan, NV_ESC_RM_MAP_MEMORY))
		return admit_map(request, argument);
	if (tnr_plan_escape(plan, NV_ESC_RM_UNMAP_MEMORY))
		return admit_unmap(request, argument);
	if (tnr_plan_escape(plan, NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO))
		return answer_renaming(request, argument);
	if (alloc && tnr_plan_maps(plan, &planned))
		return reserve(request, &(struct tnr_cpu_mapping){
						.client = alloc->client,
						.device = alloc->parent });
	return true;
}

/* Returns what the client is to see in place of @real. */
static uint64_t issue(struct tnr_request *request, uint32_t memory,
		      uint64_t real)
{
	struct tnr_objects *objects = &request->worker->objects;
	struct tnr_cpu_mapping *mapping = request->mapping;

	if (!mapping)
		return 0;
	if (!request->succeeded) {
		drop(objects, mapping);
		return 0;
	}
	mapping->pending = false;
	mapping->memory = memory;
	mapping->region = request->mapped ? request->mapped->id : 0;
	mapping->window &= !!request->mapped;
	mapping->real = real;
	/* libcuda adds the offset in the page to the address that it maps. */
	mapping->alias = FIRST_ALIAS + ++objects->last_alias * TNR_PAGE_SIZE +
			 real % TNR_PAGE_SIZE;
	return mapping->alias;
}

void tnr_mappings_finish(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	struct nv_rm_map_memory *map =
		tnr_plan_escape(plan, NV_ESC_RM_MAP_MEMORY);
	struct nv_rm_unmap_memory *unmap =
		tnr_plan_escape(plan, NV_ESC_RM_UNMAP_MEMORY);
	struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);

	if (map)
		map->map_id = issue(request, map->memory, map->map_id);
	else if (unmap)
		unmap->map_id = request->alias;
	else if (alloc && !tnr_plan_registers(plan))
		alloc->memory = issue(request, alloc->object, alloc->memory);
}
