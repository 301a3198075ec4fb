// SPDX-License-Identifier: MIT
/*
 * Objects that stand for the same memory, by duplication or through a file. They
 * share their mappings, so that the memory has one copy in this process. gpud lets
 * another process have one too only if we have made the mappings joint.
 */
#include "forwarder/core/rm/private.h"
#include "lib/abi/export.h"

/* The first slot has 16 bits, and at most 512 follow it. */
#define SLOT_BITS 17

struct slot {
	LIST_ENTRY(slot) entry;
	uint64_t key;
	struct tnr_aliases *aliases;
};

/* It lasts for as long as it has an object. */
struct tnr_aliases {
	LIST_HEAD(, tnr_rm_object) objects;
	LIST_HEAD(, slot) slots;
	bool joint;
};

static void join(struct tnr_aliases *aliases, struct tnr_rm_object *object)
{
	object->aliases = aliases;
	LIST_INSERT_HEAD(&aliases->objects, object, alias_entry);
}

static struct tnr_aliases *aliases_of(struct tnr_rm_object *object)
{
	if (!object->aliases)
		join(tnr_zalloc(sizeof(*object->aliases)), object);
	return object->aliases;
}

struct tnr_rm_object *tnr_alias_next(const struct tnr_rm_object *object)
{
	struct tnr_rm_object *next = LIST_NEXT(object, alias_entry);

	return next || !object->aliases ? next :
					  LIST_FIRST(&object->aliases->objects);
}

static void empty_slot(struct tnr_rm *rm, uint64_t key)
{
	struct slot *slot = tnr_map_remove(&rm->slots, key);

	if (slot)
		LIST_REMOVE(slot, entry);
	free(slot);
}

static void fill_slot(struct tnr_rm *rm, uint64_t key,
		      struct tnr_rm_object *object)
{
	struct slot *slot = tnr_zalloc(sizeof(*slot));

	*slot = (struct slot){ .key = key, .aliases = aliases_of(object) };
	LIST_INSERT_HEAD(&slot->aliases->slots, slot, entry);
	tnr_map_put(&rm->slots, key, slot);
}

struct tnr_rm_object *tnr_alias_forget(struct tnr_rm *rm,
				       struct tnr_rm_object *object)
{
	struct tnr_aliases *aliases = object->aliases;
	struct slot *slot, *next;

	if (!aliases)
		return NULL;
	LIST_REMOVE(object, alias_entry);
	if (!LIST_EMPTY(&aliases->objects))
		return LIST_FIRST(&aliases->objects);
	for (slot = LIST_FIRST(&aliases->slots); slot; slot = next) {
		next = LIST_NEXT(slot, entry);
		free(tnr_map_remove(&rm->slots, slot->key));
	}
	free(aliases);
	return NULL;
}

static struct tnr_rm_object *find_memory(struct tnr_rm *rm, uint32_t client,
					 uint32_t handle)
{
	struct tnr_rm_object *object = tnr_rm_find(rm, client, handle);
	const uint32_t class_id = object ? object->node.class_id : 0;

	return class_id == NV01_MEMORY_SYSTEM ||
			       class_id == NV01_MEMORY_LOCAL_USER ||
			       class_id == NV01_MEMORY_DEVICELESS ?
		       object :
		       NULL;
}

static void note_duplicate(struct tnr_rm *rm,
			   const struct nv_rm_dup_object *call)
{
	struct tnr_rm_object *original =
		find_memory(rm, call->source_client, call->source_object);
	struct tnr_rm_object *copy;

	if (!original)
		return;
	copy = tnr_rm_add(rm, &(struct tnr_object_place){
				      call->client, call->parent, call->object,
				      .class_id = original->node.class_id });
	/* Unless the new handle has shown that the driver has freed it. */
	original = find_memory(rm, call->source_client, call->source_object);
	if (original && original != copy)
		join(aliases_of(original), copy);
}

static void note_import(struct tnr_rm *rm, uint64_t key,
			const struct tnr_object_place *place)
{
	struct tnr_rm_object *copy = tnr_rm_add(rm, place);
	const struct slot *slot = tnr_map_get(&rm->slots, key);

	if (slot) {
		join(slot->aliases, copy);
		return;
	}
	fill_slot(rm, key, copy);
	copy->aliases->joint = true;
}

void tnr_alias_after(struct tnr_rm *rm, const struct tnr_exchange *exchange)
{
	const struct nv_rm_dup_object *duplicate =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_DUP_OBJECT);
	struct tnr_export export;

	if (duplicate)
		note_duplicate(rm, duplicate);
	if (!tnr_plan_export(&exchange->plan, &export))
		return;
	for (uint32_t i = 0; i < export.count; i++) {
		const uint64_t key = exchange->mapping_file.id << SLOT_BITS |
				     (export.first_slot + i);
		const uint32_t handle = export.handles[i];
		struct tnr_rm_object *object;

		if (export.imports && handle) {
			/* The class only says that it is memory. */
			note_import(
				rm, key,
				&(struct tnr_object_place){
					export.client, export.parent, handle,
					.class_id = NV01_MEMORY_LOCAL_USER });
		} else if (!export.imports) {
			empty_slot(rm, key);
			object = find_memory(rm, export.client, handle);
			if (object)
				fill_slot(rm, key, object);
		}
	}
}

bool tnr_alias_is_joint(const struct tnr_rm_object *object)
{
	return object->aliases && object->aliases->joint;
}

void tnr_alias_spread_uvm(struct tnr_rm_object *object)
{
	struct tnr_rm_object *alias = object;
	struct tnr_rm_mapping *mapping;

	while (!alias->in_uvm) {
		alias = tnr_alias_next(alias);
		if (!alias || alias == object)
			return;
	}
	alias = object;
	do {
		alias->in_uvm = true;
		LIST_FOREACH(mapping, &alias->mappings, object_entry)
			tnr_region_note_kernels_reach(mapping->region);
		alias = tnr_alias_next(alias);
	} while (alias && alias != object);
}

static bool make_joint(struct tnr_rm_object *object)
{
	const struct tnr_rm_mapping *mapping;
	const struct tnr_rm_object *alias;

	if (!object || (object->node.class_id == NV01_MEMORY_LOCAL_USER &&
			!tnr_alias_is_joint(object)))
		return false;
	LIST_FOREACH(alias, &aliases_of(object)->objects, alias_entry)
		LIST_FOREACH(mapping, &alias->mappings, object_entry)
			if (!tnr_region_make_joint(mapping->region))
				return false;
	object->aliases->joint = true;
	return true;
}

void tnr_alias_before(struct tnr_rm *rm, struct tnr_exchange *exchange)
{
	struct tnr_export export;

	if (!tnr_plan_export(&exchange->plan, &export) || export.imports)
		return;
	for (uint32_t i = 0; i < export.count; i++)
		if (export.handles[i] &&
		    !make_joint(
			    find_memory(rm, export.client, export.handles[i])))
			return;
	exchange->wire.region_flags = TNR_REGION_JOINT;
}

const char *tnr_alias_check(struct tnr_rm *rm, const struct tnr_plan *plan)
{
	struct tnr_export export;

	if (!tnr_plan_export(plan, &export) || export.imports)
		return NULL;
	for (uint32_t i = 0; i < export.count; i++) {
		const struct tnr_rm_object *object =
			tnr_rm_find(rm, export.client, export.handles[i]);

		if (object && object->registered)
			return "registered memory cannot be exported";
	}
	return NULL;
}
