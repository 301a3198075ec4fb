// SPDX-License-Identifier: MIT
/* Regions that the driver's objects back: RM_MAP_MEMORY and its undoing. */
#include "forwarder/core/rm/object.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

/* nvos.h: NVOS56_PARAMETERS */
struct nv_rm_update_mapping {
	uint32_t client, device, memory, pad;
	uint64_t old_id, new_id;
};

struct tnr_region *tnr_mapping_locate(struct tnr_object *object,
				      uint64_t *offset, uint64_t size)
{
	struct tnr_region *region;

	if (!object)
		return NULL;
	LIST_FOREACH(region, &object->mappings, object_entry) {
		uint64_t inside = *offset - region->first_page * TNR_PAGE_SIZE;

		if (tnr_fits(inside, size, region->pages * TNR_PAGE_SIZE)) {
			*offset = inside;
			return region;
		}
	}
	return NULL;
}

static struct tnr_region *find_map_id(struct tnr_session *session,
				      uint32_t client, uint32_t memory,
				      uint64_t map_id)
{
	struct tnr_object *object = tnr_object_find(session, client, memory);
	struct tnr_region *region;

	if (!object)
		return NULL;
	LIST_FOREACH(region, &object->mappings, object_entry)
		if (region->map_id == map_id)
			break;
	return region;
}

static bool lies_under(const struct tnr_object *object,
		       const struct tnr_object *top)
{
	while (object && object != top)
		object = object->parent;
	return object;
}

/* gpud must let go of a BAR before the driver gives that window to another. */
void tnr_mapping_end_devices(struct tnr_session *session,
			     struct tnr_object *object)
{
	for (size_t i = session->regions.count; i--;) {
		struct tnr_region *region = session->regions.entries[i].value;

		if (region->device && lies_under(region->object, object))
			tnr_region_destroy(region);
	}
}

static struct tnr_region *overlapping(struct tnr_object *object,
				      const struct tnr_plan_mapping *mapping)
{
	struct tnr_region *region;

	LIST_FOREACH(region, &object->mappings, object_entry)
		if (mapping->first_page < region->first_page + region->pages &&
		    region->first_page < mapping->first_page + mapping->pages)
			break;
	return region;
}

static uint32_t create(struct tnr_session *session,
		       struct tnr_exchange *exchange, uint32_t flags)
{
	struct tnr_port *port = session->port;
	struct tnr_region *region = NULL;
	struct tnr_memory *memory = NULL;

	if (exchange->mapping.pages <= TNR_MAX_REGION_PAGES)
		memory =
			port->ops->memory_create(port, exchange->mapping.pages);
	if (memory)
		region = tnr_region_new(session, memory, flags);
	if (!region)
		return NV_ERR_NO_MEMORY;

	region->writable = exchange->mapping.writable;
	region->device = exchange->mapping_file.node != TNR_NODE_CTL;
	region->first_page = exchange->mapping.first_page;
	if (flags & TNR_REGION_USERMODE)
		tnr_region_make_direct(region, 0, region->pages);
	exchange->region = exchange->wire.region = region->id;
	exchange->wire.region_flags = flags;
	return NV_OK;
}

/* One piece of memory has one copy on this host, however often it is mapped. */
static uint32_t prepare(struct tnr_session *session,
			struct tnr_exchange *exchange)
{
	const struct tnr_plan_mapping *mapping = &exchange->mapping;
	struct tnr_object *object;
	struct tnr_region *old;

	if (!mapping->pages || !exchange->mapping_file.id)
		return NV_OK;
	if (tnr_plan_escape(&exchange->plan, NV_ESC_RM_ALLOC_MEMORY))
		return create(session, exchange, 0);

	object = tnr_object_find(session, mapping->client, mapping->memory);
	if (!object || object->registered) {
		tnr_log("cannot map object %#x for the CPU: this process did not allocate it",
			mapping->memory);
		return NV_ERR_NOT_SUPPORTED;
	}
	old = overlapping(object, mapping);
	if (!old)
		return create(session, exchange, object->region_flags);

	if (!tnr_fits(mapping->first_page - old->first_page, mapping->pages,
		      old->pages) ||
	    mapping->writable > old->writable) {
		tnr_log("cannot map object %#x again, unless inside its first mapping",
			mapping->memory);
		return NV_ERR_NOT_SUPPORTED;
	}
	exchange->region = old->id;
	return NV_OK;
}

uint32_t tnr_mapping_before(struct tnr_session *session,
			    struct tnr_exchange *exchange)
{
	const struct nv_rm_unmap_memory *unmap =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_UNMAP_MEMORY);
	struct tnr_region *region;

	if (tnr_plan_maps(&exchange->plan, &exchange->mapping))
		return prepare(session, exchange);
	if (unmap) {
		region = find_map_id(session, unmap->client, unmap->memory,
				     unmap->map_id);
		if (region && region->device)
			tnr_region_destroy(region);
	}
	return NV_OK;
}

static void attach(struct tnr_session *session, struct tnr_region *region,
		   const struct tnr_exchange *exchange)
{
	const struct nv_rm_map_memory *map =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_MAP_MEMORY);

	region->live = true;
	region->map_id = map ? map->map_id : 0;
	region->object = tnr_object_find(session, exchange->mapping.client,
					 exchange->mapping.memory);
	if (region->object) {
		LIST_INSERT_HEAD(&region->object->mappings, region,
				 object_entry);
		region->counters = region->object->counters;
	}
	if (region->flags & TNR_REGION_USERMODE) {
		tnr_channel_trap_doorbells(session, false);
		tnr_map_put(&session->usermodes, region->id, region);
	}
}

static void finish(struct tnr_session *session, struct tnr_exchange *exchange,
		   bool succeeded)
{
	const struct tnr_plan_mapping *mapping = &exchange->mapping;
	struct tnr_region *region =
		tnr_map_get(&session->regions, exchange->region);
	bool is_new = region && exchange->wire.region;

	if (succeeded && is_new)
		attach(session, region, exchange);
	if (succeeded && region &&
	    !session->port->ops->arm(session->port, exchange->mapping_file.id,
				     region->memory,
				     mapping->first_page - region->first_page,
				     mapping->pages, mapping->writable))
		return;

	if (succeeded)
		tnr_plan_set_status(&exchange->plan, NV_ERR_NO_MEMORY);
	if (is_new)
		tnr_region_destroy(region);
}

void tnr_mapping_after(struct tnr_session *session,
		       struct tnr_exchange *exchange, bool succeeded)
{
	const struct nv_rm_update_mapping *update = tnr_plan_escape(
		&exchange->plan, NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO);
	struct tnr_region *region;

	if (exchange->region) {
		finish(session, exchange, succeeded);
	} else if (update && succeeded) {
		region = find_map_id(session, update->client, update->memory,
				     update->old_id);
		if (region)
			region->map_id = update->new_id;
	}
}
