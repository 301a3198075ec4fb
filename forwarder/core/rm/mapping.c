// SPDX-License-Identifier: MIT
/* The owners of regions, and those that RM_MAP_MEMORY makes. */
#include "forwarder/core/rm/private.h"
#include "lib/base/log.h"

struct tnr_rm_mapping *tnr_rm_mapping_new(struct tnr_rm *rm,
					  struct tnr_memory *memory,
					  struct tnr_region_spec spec)
{
	struct tnr_rm_mapping *mapping = tnr_zalloc(sizeof(*mapping));

	spec.owner = mapping;
	*mapping = (struct tnr_rm_mapping){ .rm = rm,
					    .memory = memory,
					    .spec = spec };
	mapping->region = tnr_region_new(rm->regions, memory, &spec);
	if (!mapping->region) {
		free(mapping);
		return NULL;
	}
	mapping->id = tnr_region_id(mapping->region);
	tnr_map_put(&rm->mappings, mapping->id, mapping);
	if (spec.device)
		tnr_map_put(&rm->devices, mapping->id, mapping);
	return mapping;
}

void tnr_rm_mapping_destroy(struct tnr_rm_mapping *mapping)
{
	struct tnr_rm *rm = mapping->rm;

	/* The GPU may go on using memory that the CPU has unmapped. */
	if (!rm->connection->failed)
		tnr_regions_send(rm->regions);
	rm->mapping_ends(mapping);
	tnr_region_destroy(mapping->region);
	if (mapping->object)
		LIST_REMOVE(mapping, object_entry);
	tnr_map_remove(&rm->devices, mapping->id);
	tnr_map_remove(&rm->usermodes, mapping->id);
	tnr_map_remove(&rm->mappings, mapping->id);
	free(mapping);
}

void tnr_rm_unmapped(struct tnr_memory *memory)
{
	struct tnr_rm_mapping *mapping = tnr_region_owner(memory->owner);

	mapping->unmapped = true;
	if (!mapping->registrations && !mapping->moving)
		tnr_rm_mapping_destroy(mapping);
}

struct tnr_rm_mapping *tnr_rm_mapping_locate(struct tnr_rm_object *object,
					     uint64_t *offset, uint64_t size)
{
	struct tnr_rm_mapping *mapping;

	if (!object)
		return NULL;
	LIST_FOREACH(mapping, &object->mappings, object_entry) {
		uint64_t inside = *offset - mapping->first_page * TNR_PAGE_SIZE;

		if (tnr_fits(inside, size,
			     mapping->memory->pages * TNR_PAGE_SIZE)) {
			*offset = inside;
			return mapping;
		}
	}
	return NULL;
}

static struct tnr_rm_mapping *find_map_id(struct tnr_rm *rm, uint32_t client,
					  uint32_t memory, uint64_t map_id)
{
	struct tnr_rm_object *object = tnr_rm_find(rm, client, memory);
	struct tnr_rm_mapping *mapping;

	if (!object)
		return NULL;
	LIST_FOREACH(mapping, &object->mappings, object_entry)
		if (mapping->map_id == map_id)
			break;
	return mapping;
}

/* gpud must let go of a BAR before the driver gives that window to another. */
void tnr_rm_mapping_end_devices(struct tnr_rm *rm, struct tnr_rm_object *object)
{
	for (size_t i = rm->devices.count; i--;) {
		struct tnr_rm_mapping *mapping = rm->devices.entries[i].value;

		if (mapping->object &&
		    tnr_object_lies_under(&mapping->object->node,
					  &object->node))
			tnr_rm_mapping_destroy(mapping);
	}
}

static struct tnr_rm_mapping *
overlapping_own(struct tnr_rm_object *object,
		const struct tnr_plan_mapping *wanted)
{
	struct tnr_rm_mapping *mapping;

	LIST_FOREACH(mapping, &object->mappings, object_entry)
		if (wanted->first_page <
			    mapping->first_page + mapping->memory->pages &&
		    mapping->first_page < wanted->first_page + wanted->pages)
			break;
	return mapping;
}

static struct tnr_rm_mapping *overlapping(struct tnr_rm_object *object,
					  const struct tnr_plan_mapping *wanted)
{
	struct tnr_rm_object *alias = object;
	struct tnr_rm_mapping *found;

	do {
		found = overlapping_own(alias, wanted);
		alias = tnr_alias_next(alias);
	} while (!found && alias && alias != object);
	return found;
}

static uint32_t create(struct tnr_rm *rm, struct tnr_exchange *exchange,
		       const struct tnr_rm_object *object)
{
	const struct tnr_region_spec spec = {
		.kind = object ? object->kind : TNR_KIND_DATA,
		.read_only = !exchange->mapping.writable,
		.device = exchange->mapping_file.node != TNR_NODE_CTL,
	};
	struct tnr_port *port = rm->connection->port;
	struct tnr_rm_mapping *mapping = NULL;
	struct tnr_memory *memory = NULL;

	if (exchange->mapping.pages <= TNR_MAX_REGION_PAGES)
		memory =
			port->ops->memory_create(port, exchange->mapping.pages);
	if (memory)
		mapping = tnr_rm_mapping_new(rm, memory, spec);
	if (!mapping)
		return NV_ERR_NO_MEMORY;
	if (object && tnr_alias_is_joint(object))
		tnr_region_make_joint(mapping->region);

	mapping->first_page = exchange->mapping.first_page;
	exchange->region = exchange->wire.region = mapping->id;
	exchange->wire.region_flags = tnr_region_flags(mapping->region) |
				      (object ? object->region_flags : 0);
	return NV_OK;
}

/* One piece of memory has one copy on this host, however often it is mapped. */
static uint32_t prepare(struct tnr_rm *rm, struct tnr_exchange *exchange)
{
	const struct tnr_plan_mapping *wanted = &exchange->mapping;
	struct tnr_rm_object *object;
	struct tnr_rm_mapping *old;

	if (!wanted->pages || !exchange->mapping_file.id)
		return NV_OK;
	if (tnr_plan_escape(&exchange->plan, NV_ESC_RM_ALLOC_MEMORY))
		return create(rm, exchange, NULL);

	object = tnr_rm_find(rm, wanted->client, wanted->memory);
	if (!object || object->registered) {
		tnr_log("cannot map object %#x for the CPU: this process did not allocate it",
			wanted->memory);
		return NV_ERR_NOT_SUPPORTED;
	}
	old = overlapping(object, wanted);
	if (!old)
		return create(rm, exchange, object);

	/* A window in a BAR ends with the object that it was made for. */
	if (old->spec.device && old->object != object) {
		tnr_log("cannot map video memory for the CPU as both %#x and %#x",
			old->object->node.handle, wanted->memory);
		return NV_ERR_NOT_SUPPORTED;
	}
	if (!tnr_fits(wanted->first_page - old->first_page, wanted->pages,
		      old->memory->pages) ||
	    (wanted->writable && old->spec.read_only)) {
		tnr_log("cannot map object %#x again, unless inside its first mapping",
			wanted->memory);
		return NV_ERR_NOT_SUPPORTED;
	}
	exchange->region = old->id;
	return NV_OK;
}

uint32_t tnr_rm_mapping_before(struct tnr_rm *rm, struct tnr_exchange *exchange)
{
	const struct nv_rm_unmap_memory *unmap =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_UNMAP_MEMORY);
	struct tnr_rm_mapping *mapping;

	if (tnr_plan_maps(&exchange->plan, &exchange->mapping))
		return prepare(rm, exchange);
	if (unmap) {
		mapping = find_map_id(rm, unmap->client, unmap->memory,
				      unmap->map_id);
		if (mapping && mapping->spec.device)
			tnr_rm_mapping_destroy(mapping);
	}
	return NV_OK;
}

static void attach(struct tnr_rm *rm, struct tnr_rm_mapping *mapping,
		   const struct tnr_exchange *exchange)
{
	const struct nv_rm_map_memory *map =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_MAP_MEMORY);

	tnr_region_mapped(mapping->region);
	mapping->map_id = map ? map->map_id : 0;
	mapping->object = tnr_rm_find(rm, exchange->mapping.client,
				      exchange->mapping.memory);
	if (mapping->object) {
		LIST_INSERT_HEAD(&mapping->object->mappings, mapping,
				 object_entry);
		tnr_alias_spread_uvm(mapping->object);
	}
	if (mapping->spec.kind == TNR_KIND_DOORBELL)
		tnr_map_put(&rm->usermodes, mapping->id, mapping);
}

/* Another thread may have exported the object during the call. */
static bool follows_export(const struct tnr_rm_mapping *mapping)
{
	return !mapping->object || !tnr_alias_is_joint(mapping->object) ||
	       tnr_region_make_joint(mapping->region);
}

static void finish(struct tnr_rm *rm, struct tnr_exchange *exchange,
		   bool succeeded)
{
	const struct tnr_plan_mapping *wanted = &exchange->mapping;
	struct tnr_rm_mapping *mapping =
		tnr_map_get(&rm->mappings, exchange->region);
	bool is_new = mapping && exchange->wire.region;

	if (succeeded && is_new)
		attach(rm, mapping, exchange);
	if (succeeded && mapping && follows_export(mapping) &&
	    !rm->connection->port->ops->arm(
		    rm->connection->port, exchange->mapping_file.id,
		    mapping->memory, wanted->first_page - mapping->first_page,
		    wanted->pages, wanted->writable))
		return;

	if (succeeded)
		tnr_plan_set_status(&exchange->plan, NV_ERR_NO_MEMORY);
	if (is_new)
		tnr_rm_mapping_destroy(mapping);
}

void tnr_rm_mapping_after(struct tnr_rm *rm, struct tnr_exchange *exchange,
			  bool succeeded)
{
	const struct nv_rm_update_mapping *update = tnr_plan_escape(
		&exchange->plan, NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO);
	struct tnr_rm_mapping *mapping;

	if (exchange->region) {
		finish(rm, exchange, succeeded);
	} else if (update && succeeded) {
		mapping = find_map_id(rm, update->client, update->memory,
				      update->old_id);
		if (mapping)
			mapping->map_id = update->new_id;
	}
}
