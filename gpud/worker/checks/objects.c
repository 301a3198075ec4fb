// SPDX-License-Identifier: MIT
/* The tree of objects: who frees whom, and what each costs the key. */
#include "gpud/worker/checks/profiling.h"
#include "gpud/worker/checks/sharing.h"
#include "gpud/worker/worker.h"
#include "lib/abi/export.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <stdlib.h>

/* Memory lasts as long as any duplicate of its object. */
struct charge {
	struct tnr_cost cost;
	unsigned int references;
};

struct object {
	struct tnr_object node;
	/* A root client ends with the file that it was made on. */
	struct tnr_device_file *file;
	struct charge *charge;
	struct tnr_sharing *sharing;
	/* Of a device: which. Of any other: whether it takes up its GPU. */
	uint32_t instance;
	bool uses_gpu;
};

static struct object *object_of(struct tnr_object *node)
{
	return node ? container_of(node, struct object, node) : NULL;
}

static struct tnr_object *find(const struct tnr_objects *objects,
			       uint32_t client, uint32_t handle)
{
	return tnr_object_find(&objects->tree, client, handle);
}

int tnr_objects_fd(const struct tnr_objects *objects, uint32_t client)
{
	return object_of(find(objects, client, 0))->file->fd;
}

bool tnr_objects_are_freeing(const struct tnr_objects *objects,
			     const struct tnr_object *object)
{
	const struct tnr_request *request;

	LIST_FOREACH(request, &objects->frees, free_entry) {
		const struct nv_rm_free *call =
			tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);

		if (tnr_object_lies_under(object, find(objects, call->client,
						       call->object)))
			break;
	}
	return request;
}

static void forgotten(struct tnr_object_tree *tree, struct tnr_object *node)
{
	struct tnr_worker *worker =
		container_of(tree, struct tnr_worker, objects.tree);
	struct tnr_objects *objects = &worker->objects;
	struct charge *charge = object_of(node)->charge;

	if (charge && !--charge->references) {
		objects->refund.gpu_bytes += charge->cost.gpu_bytes;
		objects->refund.pinned_bytes += charge->cost.pinned_bytes;
		free(charge);
	}
	tnr_channels_forget(&worker->channels, node);
	objects->root_count -= !node->parent;
	tnr_sharing_put(object_of(node)->sharing);
	free(object_of(node));
}

static void forget(struct tnr_worker *worker, struct tnr_object *top)
{
	struct tnr_objects *objects = &worker->objects;

	if (!top)
		return;
	objects->tree.forgotten = forgotten;
	objects->refund = (struct tnr_cost){ 0 };
	tnr_object_forget(&objects->tree, top);
	tnr_mappings_prune(objects);
	tnr_quota_refund(worker, &objects->refund);
}

bool tnr_objects_forget_file(struct tnr_device_file *file)
{
	struct tnr_worker *worker = file->worker;
	const struct tnr_map *objects = &worker->objects.tree.map;
	uint32_t clients[TNR_MAX_CLIENTS + TNR_MAX_JOBS];
	size_t count = 0;

	for (size_t i = 0; file->has_clients && i < objects->count; i++) {
		struct tnr_object *object = objects->entries[i].value;

		if (object_of(object)->file != file)
			continue;
		if (tnr_mappings_pins(worker, object->client, object->client)) {
			tnr_log("a file stays open, since its video memory is still mapped");
			return false;
		}
		clients[count++] = object->client;
	}
	while (count--)
		forget(worker, find(&worker->objects, clients[count], 0));
	return true;
}

static bool uses_gpu(const struct tnr_plan *plan)
{
	struct nv_channel_params channel;

	return tnr_plan_cost(plan).gpu_bytes ||
	       tnr_plan_channel(plan, &channel);
}

static bool is_on_lost_gpu(struct tnr_worker *worker, struct tnr_object *object)
{
	const struct object *device =
		object_of((struct tnr_object *)tnr_object_device(object));
	struct tnr_objects *objects = &worker->objects;

	if (!objects->narrowed.denied_count)
		return false;
	if (!device || device->instance >= TNR_MAX_GPUS)
		return true;
	/* A GPU has an instance only from when it is attached. */
	if (!(objects->instances >> device->instance & 1))
		objects->instances =
			tnr_gpus_instances(worker, &objects->narrowed);
	return !(objects->instances >> device->instance & 1);
}

static void check_use(struct tnr_worker *worker, struct object *object)
{
	if (object->uses_gpu && is_on_lost_gpu(worker, &object->node))
		tnr_worker_give_up(
			worker,
			"a GPU that the process uses has been taken from this client");
}

/* All of them, for an object that another process has made. */
static uint32_t instances_under(const struct tnr_object *parent)
{
	const struct object *device =
		object_of((struct tnr_object *)tnr_object_device(parent));

	return device && device->instance < TNR_MAX_GPUS ?
		       1U << device->instance :
		       UINT32_MAX;
}

/* Given no memory, the driver would make some, and map it for the caller. */
static bool maps_into_worker(const struct tnr_plan *plan,
			     const struct tnr_object_place *place)
{
	const void *params = tnr_plan_params(plan, NV_EVENT_HEADER_AT + 4);

	return place->class_id == NV_EVENT_BUFFER &&
	       (!params || !tnr_get32(params, NV_EVENT_HEADER_AT));
}

static bool admit_object(struct tnr_request *request,
			 const struct tnr_object_place *place)
{
	const struct tnr_objects *objects = &request->worker->objects;

	if (objects->tree.map.count >= TNR_MAX_OBJECTS ||
	    (place->root && objects->root_count >= TNR_MAX_CLIENTS))
		return tnr_ioctl_refuse(request, NV_ERR_INSUFFICIENT_RESOURCES,
					"the process has too many objects");
	if (maps_into_worker(&request->plan, place))
		return tnr_ioctl_refuse(
			request, NV_ERR_NOT_SUPPORTED,
			"an event buffer must lie in the client's own objects");
	if (uses_gpu(&request->plan) &&
	    is_on_lost_gpu(request->worker,
			   find(objects, place->client, place->parent)))
		return tnr_ioctl_refuse(
			request, NV_ERR_INSUFFICIENT_PERMISSIONS,
			"its GPU has been taken from this client");
	if (uses_gpu(&request->plan))
		request->instances = instances_under(
			find(objects, place->client, place->parent));
	/* This worker would never learn that the memory was freed. */
	if (tnr_quota_applies(request) &&
	    !find(objects, place->client, place->parent))
		return tnr_ioctl_refuse(request, NV_ERR_INVALID_CLIENT,
					"its parent is not this process's");
	return true;
}

static bool admit_free(struct tnr_request *request,
		       const struct nv_rm_free *call)
{
	struct tnr_worker *worker = request->worker;

	/* Only its own worker knows whether an object is mapped. */
	if (!find(&worker->objects, call->client, 0))
		return tnr_ioctl_refuse(
			request, NV_ERR_INVALID_CLIENT,
			"the root client is not this process's");
	if (tnr_mappings_pins(worker, call->client, call->object))
		return tnr_ioctl_refuse(request, NV_ERR_STATE_IN_USE,
					"video memory is still mapped");
	LIST_INSERT_HEAD(&worker->objects.frees, request, free_entry);
	return true;
}

static bool refuse_sharing(struct tnr_request *request)
{
	return tnr_ioctl_refuse(
		request, TNR_STATUS_MAPPED_AND_SHARED,
		"memory that a CPU maps would be in two processes");
}

static bool admit_export(struct tnr_request *request,
			 const struct tnr_export *export)
{
	struct tnr_device_file *file =
		tnr_map_get(&request->worker->files, export->file);
	const struct tnr_objects *objects = &request->worker->objects;

	if (export->imports &&
	    objects->tree.map.count + export->count > TNR_MAX_OBJECTS)
		return tnr_ioctl_refuse(request, NV_ERR_INSUFFICIENT_RESOURCES,
					"the process has too many objects");
	if (export->imports)
		return !file || !file->mapped_elsewhere ||
		       refuse_sharing(request);
	if (file &&
	    (file->joint ||
	     !tnr_sharing_mark(&file->sharing,
			       request->ioctl.region_flags & TNR_REGION_JOINT ?
				       TNR_SHARING_JOINT :
				       TNR_SHARING_PLAIN)))
		return refuse_sharing(request);
	for (uint32_t i = 0; file && i < export->count; i++) {
		struct object *object = object_of(
			find(objects, export->client, export->handles[i]));

		if (object && export->handles[i] &&
		    !tnr_sharing_join(&object->sharing, &file->sharing))
			return refuse_sharing(request);
	}
	return true;
}

static bool admit_sharing(struct tnr_request *request)
{
	const struct nv_rm_map_memory *map =
		tnr_plan_escape(&request->plan, NV_ESC_RM_MAP_MEMORY);
	struct object *mapped =
		map ? object_of(find(&request->worker->objects, map->client,
				     map->memory)) :
		      NULL;
	struct tnr_export export;

	if (mapped && !tnr_sharing_mark(&mapped->sharing, TNR_SHARING_MAPPED))
		return refuse_sharing(request);
	return !tnr_plan_export(&request->plan, &export) ||
	       admit_export(request, &export);
}

bool tnr_objects_admit(struct tnr_request *request)
{
	const struct nv_rm_free *freed =
		tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);
	struct tnr_object_place place;

	if (!tnr_profiling_admit(request) || !admit_sharing(request))
		return false;
	if (freed)
		return admit_free(request, freed);
	if (tnr_object_place_of(&request->plan, &place) &&
	    !admit_object(request, &place))
		return false;
	return tnr_mappings_admit(request);
}

/* Returns NULL for an object under one that another process made. */
static struct object *add(struct tnr_request *request,
			  const struct tnr_object_place *place)
{
	struct tnr_objects *objects = &request->worker->objects;
	const void *params = tnr_plan_params(&request->plan, sizeof(uint32_t));
	struct tnr_object *parent;
	struct object *object;

	if (!place->handle)
		return NULL;
	/* The driver has freed the old one along with something it needed. */
	forget(request->worker, find(objects, place->client, place->handle));
	parent = find(objects, place->client, place->parent);
	if (!parent && !place->root)
		return NULL;

	object = tnr_zalloc(sizeof(*object));
	tnr_object_add(&objects->tree, &object->node, place, parent);
	if (!parent) {
		object->file = request->files[0];
		object->file->has_clients = true;
		objects->root_count++;
	}
	if (place->class_id == NV01_DEVICE_0 && params)
		object->instance = tnr_get32(params, 0);
	object->uses_gpu = uses_gpu(&request->plan);
	/* The GPU may have been taken away during the call. */
	check_use(request->worker, object);
	return object;
}

/* Takes over what the request has paid, or shares the original's charge. */
static void attach_charge(struct tnr_request *request, struct object *object)
{
	const struct nv_rm_dup_object *copy =
		tnr_plan_escape(&request->plan, NV_ESC_RM_DUP_OBJECT);
	const struct object *original;

	if (copy) {
		original = object_of(find(&request->worker->objects,
					  copy->source_client,
					  copy->source_object));
		object->charge = original ? original->charge : NULL;
	} else if (!tnr_cost_is_zero(&request->paid)) {
		object->charge = tnr_zalloc(sizeof(*object->charge));
		object->charge->cost = request->paid;
		request->paid = (struct tnr_cost){ 0 };
	}
	if (object->charge)
		object->charge->references++;
}

static void note_sharing(struct tnr_request *request, struct object *object)
{
	const struct nv_rm_dup_object *copy =
		tnr_plan_escape(&request->plan, NV_ESC_RM_DUP_OBJECT);
	struct object *original =
		copy ? object_of(find(&request->worker->objects,
				      copy->source_client,
				      copy->source_object)) :
		       NULL;
	struct tnr_plan_mapping mapping;

	if (original)
		tnr_sharing_join(&object->sharing, &original->sharing);
	else if (copy)
		tnr_sharing_mark(&object->sharing, TNR_SHARING_LENT);
	else if (tnr_plan_maps(&request->plan, &mapping))
		tnr_sharing_mark(&object->sharing, TNR_SHARING_MAPPED);
}

static void add_imports(struct tnr_request *request)
{
	struct tnr_export export;

	if (!tnr_plan_export(&request->plan, &export) || !export.imports)
		return;
	for (uint32_t i = 0; i < export.count; i++) {
		struct object *object =
			add(request,
			    &(struct tnr_object_place){
				    export.client, export.parent,
				    export.handles[i], .duplicate = true });

		/* The one file that the control names. */
		if (object && request->file_count > 1)
			tnr_sharing_join(&object->sharing,
					 &request->files[1]->sharing);
	}
}

void tnr_objects_finish(struct tnr_request *request)
{
	const struct nv_rm_free *freed =
		tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);
	struct tnr_worker *worker = request->worker;
	struct object *object = NULL;
	struct tnr_object_place place;

	if (freed)
		LIST_REMOVE(request, free_entry);
	if (freed && request->succeeded)
		forget(worker,
		       find(&worker->objects, freed->client, freed->object));
	if (request->succeeded && tnr_object_place_of(&request->plan, &place))
		object = add(request, &place);
	if (object) {
		attach_charge(request, object);
		note_sharing(request, object);
	}
	if (request->succeeded)
		add_imports(request);

	tnr_quota_refund(worker, &request->paid);
	tnr_mappings_finish(request);
}

void tnr_objects_narrow(struct tnr_worker *worker,
			const struct tnr_policy *policy)
{
	const struct tnr_map *all = &worker->objects.tree.map;

	worker->objects.narrowed = *policy;
	worker->objects.instances = 0;
	for (size_t i = 0; i < all->count; i++)
		check_use(worker, object_of(all->entries[i].value));
}
