// SPDX-License-Identifier: MIT
/* The tree of objects: who frees whom, and what each costs the key. */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <stdlib.h>

/* Memory lasts as long as any duplicate of its object. */
struct charge {
	struct tnr_cost cost;
	unsigned int references;
};

struct object {
	uint32_t client, handle;
	struct object *parent;
	LIST_HEAD(, object) children;
	LIST_ENTRY(object) sibling;
	/* A root client ends with the file that it was made on. */
	struct tnr_device_file *file;
	struct charge *charge;
};

/* Where a request puts a new object. */
struct place {
	uint32_t client, parent, handle;
	bool root;
};

static uint64_t key_of(uint32_t client, uint32_t handle)
{
	return (uint64_t)client << 32 | handle;
}

static struct object *find(const struct tnr_objects *objects, uint32_t client,
			   uint32_t handle)
{
	return tnr_map_get(&objects->objects, key_of(client, handle ?: client));
}

bool tnr_objects_has(const struct tnr_objects *objects, uint32_t client,
		     uint32_t handle)
{
	return find(objects, client, handle);
}

bool tnr_objects_lies_under(const struct tnr_objects *objects, uint32_t client,
			    uint32_t handle, uint32_t top)
{
	const struct object *object = find(objects, client, handle);

	while (object && object->handle != (top ?: client))
		object = object->parent;
	return object;
}

static void forget_leaf(struct tnr_objects *objects, struct object *leaf,
			struct tnr_cost *refund)
{
	if (leaf->charge && !--leaf->charge->references) {
		refund->gpu_bytes += leaf->charge->cost.gpu_bytes;
		refund->pinned_bytes += leaf->charge->cost.pinned_bytes;
		free(leaf->charge);
	}
	if (leaf->parent)
		LIST_REMOVE(leaf, sibling);
	else
		objects->root_count--;
	tnr_map_remove(&objects->objects, key_of(leaf->client, leaf->handle));
	free(leaf);
}

/* No recursion, since the client chooses the depth. */
static void forget(struct tnr_worker *worker, struct object *top)
{
	struct tnr_cost refund = { 0 };
	struct object *next = top, *leaf;

	if (!top)
		return;
	while (next) {
		while (!LIST_EMPTY(&next->children))
			next = LIST_FIRST(&next->children);
		leaf = next;
		next = leaf == top ? NULL : leaf->parent;
		forget_leaf(&worker->objects, leaf, &refund);
	}
	tnr_mappings_prune(&worker->objects);
	tnr_quota_refund(worker, &refund);
}

bool tnr_objects_forget_file(struct tnr_device_file *file)
{
	struct tnr_worker *worker = file->worker;
	const struct tnr_map *objects = &worker->objects.objects;
	uint32_t clients[TNR_MAX_CLIENTS + TNR_MAX_JOBS];
	size_t count = 0;

	for (size_t i = 0; file->has_clients && i < objects->count; i++) {
		const struct object *object = objects->entries[i].value;

		if (object->file != file)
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

static bool makes_object(const struct tnr_plan *plan, struct place *place)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	const void *argument = plan->pieces[0].data;

	if (alloc && nv_is_root_class(alloc->class_id)) {
		*place =
			(struct place){ alloc->object, 0, alloc->object, true };
		return true;
	}
	if (heap ? tnr_get32(heap, NV_HEAP_FUNCTION_AT) != NV_HEAP_ALLOC_SIZE :
		   !alloc && !tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY) &&
			    !tnr_plan_escape(plan, NV_ESC_RM_DUP_OBJECT))
		return false;

	/* All four start with the client and the parent. */
	*place = (struct place){
		.client = tnr_get32(argument, 0),
		.parent = tnr_get32(argument, 4),
		.handle = tnr_get32(argument, heap ? NV_HEAP_MEMORY_AT : 8),
	};
	return true;
}

static bool admit_object(struct tnr_request *request, const struct place *place)
{
	const struct tnr_objects *objects = &request->worker->objects;

	if (objects->objects.count >= TNR_MAX_OBJECTS ||
	    (place->root && objects->root_count >= TNR_MAX_CLIENTS))
		return tnr_ioctl_refuse(request, NV_ERR_INSUFFICIENT_RESOURCES,
					"the process has too many objects");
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

bool tnr_objects_admit(struct tnr_request *request)
{
	const struct nv_rm_free *freed =
		tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);
	struct place place;

	if (freed)
		return admit_free(request, freed);
	if (makes_object(&request->plan, &place) &&
	    !admit_object(request, &place))
		return false;
	return tnr_mappings_admit(request);
}

/* Returns NULL for an object under one that another process made. */
static struct object *add(struct tnr_request *request,
			  const struct place *place)
{
	struct tnr_objects *objects = &request->worker->objects;
	struct object *object, *parent;

	if (!place->handle)
		return NULL;
	/* The driver has freed the old one along with something it needed. */
	forget(request->worker, find(objects, place->client, place->handle));
	parent = find(objects, place->client, place->parent);
	if (!parent && !place->root)
		return NULL;

	object = tnr_zalloc(sizeof(*object));
	*object = (struct object){ .client = place->client,
				   .handle = place->handle,
				   .parent = parent };
	if (parent) {
		LIST_INSERT_HEAD(&parent->children, object, sibling);
	} else {
		object->file = request->files[0];
		object->file->has_clients = true;
		objects->root_count++;
	}
	tnr_map_put(&objects->objects, key_of(place->client, place->handle),
		    object);
	return object;
}

/* Takes over what the request has paid, or shares the original's charge. */
static void attach_charge(struct tnr_request *request, struct object *object)
{
	const struct nv_rm_dup_object *copy =
		tnr_plan_escape(&request->plan, NV_ESC_RM_DUP_OBJECT);
	const struct object *original;

	if (copy) {
		original = find(&request->worker->objects, copy->source_client,
				copy->source_object);
		object->charge = original ? original->charge : NULL;
	} else if (!tnr_cost_is_zero(&request->paid)) {
		object->charge = tnr_zalloc(sizeof(*object->charge));
		object->charge->cost = request->paid;
		request->paid = (struct tnr_cost){ 0 };
	}
	if (object->charge)
		object->charge->references++;
}

void tnr_objects_finish(struct tnr_request *request)
{
	const struct nv_rm_free *freed =
		tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);
	struct tnr_worker *worker = request->worker;
	struct object *object = NULL;
	struct place place;

	if (freed)
		LIST_REMOVE(request, free_entry);
	if (freed && request->succeeded)
		forget(worker,
		       find(&worker->objects, freed->client, freed->object));
	if (request->succeeded && makes_object(&request->plan, &place))
		object = add(request, &place);
	if (object)
		attach_charge(request, object);

	tnr_quota_refund(worker, &request->paid);
	tnr_mappings_finish(request);
}
