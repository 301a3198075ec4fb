// SPDX-License-Identifier: MIT
#include "lib/abi/object.h"
#include "lib/abi/nvidia.h"

static uint32_t heap_class(const void *heap)
{
	return NV_ATTR_LOCATION(tnr_get32(heap, NV_HEAP_ATTR_AT)) ==
			       NV_LOCATION_VIDEO ?
		       NV01_MEMORY_LOCAL_USER :
		       NV01_MEMORY_SYSTEM;
}

bool tnr_object_place_of(const struct tnr_plan *plan,
			 struct tnr_object_place *place)
{
	const void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	const bool duplicate = tnr_plan_escape(plan, NV_ESC_RM_DUP_OBJECT);
	const struct nv_rm_alloc *call = (void *)plan->pieces[0].data;
	const struct nv_rm_context_dma *dma =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_CONTEXT_DMA2);

	/* It names no parent, and ends with its memory. */
	if (dma) {
		*place = (struct tnr_object_place){ dma->client, dma->memory,
						    dma->object,
						    .class_id = dma->class_id };
		return true;
	}
	if (heap ? tnr_get32(heap, NV_HEAP_FUNCTION_AT) != NV_HEAP_ALLOC_SIZE :
		   !duplicate && !tnr_plan_escape(plan, NV_ESC_RM_ALLOC) &&
			    !tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY))
		return false;

	/* All four start as RM_ALLOC does, as far as they are read here. */
	*place = (struct tnr_object_place){ call->client, call->parent,
					    call->object,
					    .duplicate = duplicate };
	if (heap) {
		place->handle = tnr_get32(heap, NV_HEAP_MEMORY_AT);
		place->class_id = heap_class(heap);
	} else if (!duplicate) {
		place->class_id = call->class_id;
		place->root = tnr_plan_escape(plan, NV_ESC_RM_ALLOC) &&
			      nv_is_root_class(call->class_id);
	}
	if (place->root)
		place->client = place->parent = place->handle;
	return true;
}

static uint64_t key_of(uint32_t client, uint32_t handle)
{
	return (uint64_t)client << 32 | (handle ?: client);
}

struct tnr_object *tnr_object_find(const struct tnr_object_tree *tree,
				   uint32_t client, uint32_t handle)
{
	return tnr_map_get(&tree->map, key_of(client, handle));
}

void tnr_object_add(struct tnr_object_tree *tree, struct tnr_object *object,
		    const struct tnr_object_place *place,
		    struct tnr_object *parent)
{
	*object = (struct tnr_object){ place->client, place->handle,
				       place->class_id, .parent = parent };
	if (parent)
		LIST_INSERT_HEAD(&parent->children, object, sibling);
	tnr_map_put(&tree->map, key_of(place->client, place->handle), object);
}

/* No recursion, since the application chooses the depth. */
void tnr_object_forget(struct tnr_object_tree *tree, struct tnr_object *top)
{
	struct tnr_object *next = top, *leaf;

	while (next) {
		while (!LIST_EMPTY(&next->children))
			next = LIST_FIRST(&next->children);
		leaf = next;
		next = leaf == top ? NULL : leaf->parent;
		if (leaf->parent)
			LIST_REMOVE(leaf, sibling);
		tnr_map_remove(&tree->map, key_of(leaf->client, leaf->handle));
		tree->forgotten(tree, leaf);
	}
}

bool tnr_object_lies_under(const struct tnr_object *object,
			   const struct tnr_object *top)
{
	while (object && object != top)
		object = object->parent;
	return object;
}

const struct tnr_object *tnr_object_device(const struct tnr_object *object)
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
