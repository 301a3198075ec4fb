// SPDX-License-Identifier: MIT
/* Follows the RM objects, and hands each ioctl to the files that it concerns. */
#include "forwarder/core/rm/private.h"
#include "lib/base/log.h"

static void forgotten(struct tnr_object_tree *tree, struct tnr_object *node)
{
	struct tnr_rm *rm = container_of(tree, struct tnr_rm, objects);
	struct tnr_rm_object *object = tnr_rm_object(node);
	struct tnr_rm_object *heir = tnr_alias_forget(rm, object);
	struct tnr_rm_mapping *mapping;

	if (object->channel)
		tnr_channel_destroy(rm, object->channel);
	/* System memory stays for as long as it is mapped. */
	while ((mapping = LIST_FIRST(&object->mappings))) {
		LIST_REMOVE(mapping, object_entry);
		mapping->object = heir;
		if (heir)
			LIST_INSERT_HEAD(&heir->mappings, mapping,
					 object_entry);
	}
	if (object->registered)
		tnr_registration_put(object->registered);
	free(object);
}

/* With 0, all root clients. */
void tnr_rm_forget_file(struct tnr_rm *rm, uint32_t file)
{
	const struct tnr_map *all = &rm->objects.map;

	for (size_t i = all->count; i--;) {
		struct tnr_rm_object *object =
			tnr_rm_object(all->entries[i].value);

		if (object->node.parent || (file && object->file != file))
			continue;
		tnr_rm_mapping_end_devices(rm, object);
		tnr_object_forget(&rm->objects, &object->node);
		i = all->count;
	}
}

struct tnr_rm *tnr_rm_create(struct tnr_connection *connection,
			     struct tnr_regions **regions)
{
	static const struct tnr_regions_ops ops = {
		.has_work = tnr_channel_has_work,
		.prepare_work = tnr_channel_send_commands,
		.start_work = tnr_channel_submit,
		.got_word = tnr_channel_got_word,
		.moved = tnr_registration_moved,
	};
	struct tnr_rm *rm = tnr_zalloc(sizeof(*rm));

	rm->connection = connection;
	rm->regions = *regions = tnr_regions_create(connection, &ops, rm);
	rm->objects.forgotten = forgotten;
	rm->mapping_ends = tnr_channel_forget_mapping;
	return rm;
}

void tnr_rm_destroy(struct tnr_rm *rm)
{
	struct tnr_rm_mapping *mapping;

	tnr_rm_forget_file(rm, 0);
	while ((mapping = tnr_map_last(&rm->mappings)))
		tnr_rm_mapping_destroy(mapping);
	tnr_regions_destroy(rm->regions);
	tnr_map_free(&rm->objects.map);
	tnr_map_free(&rm->mappings);
	tnr_map_free(&rm->devices);
	tnr_map_free(&rm->usermodes);
	tnr_map_free_with_values(&rm->copy_buffer_searches);
	tnr_map_free(&rm->channels);
	tnr_map_free(&rm->slots);
	tnr_map_free_with_values(&rm->gpu_ranges);
	tnr_map_free_with_values(&rm->semaphore_pools);
	free(rm);
}

const struct tnr_object_tree *tnr_rm_objects(const struct tnr_rm *rm)
{
	return &rm->objects;
}

static void describe(struct tnr_rm *rm, struct tnr_rm_object *object,
		     const struct tnr_plan *plan)
{
	const uint8_t *params = tnr_plan_params(plan, 1);
	const struct tnr_row *row = plan->inner;
	struct nv_channel_params channel;

	if (row->id == NV01_MEMORY_SYSTEM && params && rm->connection->hints) {
		object->use = tnr_hint_memory_use(params);
		if (object->use == TNR_USE_SEMAPHORES ||
		    object->use == TNR_USE_COUNTERS)
			object->kind = TNR_KIND_SEMAPHORES;
	} else if (row->id == RM_USER_SHARED_DATA) {
		object->kind = TNR_KIND_SEMAPHORES;
	} else if (tnr_plan_channel(plan, &channel)) {
		tnr_channel_create(rm, object, &channel);
	} else if (row->flags & TNR_ROW_USERMODE) {
		object->kind = TNR_KIND_DOORBELL;
		/* The first byte asks for BAR1, which serves only to ring. */
		object->region_flags = params && *params ? 0 :
							   TNR_REGION_ERRORS;
	}
}

static void add(struct tnr_rm *rm, struct tnr_exchange *exchange,
		const struct tnr_object_place *place)
{
	struct tnr_rm_object *object = tnr_rm_add(rm, place);

	object->file = exchange->wire.file;
	object->registered = exchange->registered;
	exchange->registered = NULL;
	if (object->registered)
		object->registered->lent = true;
	if (tnr_plan_escape(&exchange->plan, NV_ESC_RM_ALLOC))
		describe(rm, object, &exchange->plan);
}

static void find_copy_buffers(struct tnr_rm *rm,
			      const struct tnr_exchange *exchange)
{
	const struct tnr_rm_mapping *made =
		tnr_map_get(&rm->mappings, exchange->wire.region);
	struct tnr_new_region region = { 0 };
	struct tnr_rm_mapping *upload, *download;
	struct tnr_copy_buffers found;

	if (made)
		region = (struct tnr_new_region){ made->id, made->memory->pages,
						  made->object ?
							  made->object->use :
							  TNR_USE_UNKNOWN,
						  made->is_registered };
	found = tnr_hint_copy_buffers(&rm->copy_buffer_searches,
				      exchange->thread, &exchange->plan,
				      &region);
	upload = tnr_map_get(&rm->mappings, found.upload);
	download = tnr_map_get(&rm->mappings, found.download);
	if (upload)
		tnr_uvm_protect(upload, TNR_KIND_UPLOAD);
	if (download)
		tnr_region_classify(download->region, TNR_KIND_DOWNLOAD);
}

static void find_staging(struct tnr_rm *rm, const struct tnr_exchange *exchange)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(&exchange->plan, NV_ESC_RM_ALLOC);
	struct tnr_rm_object *object;

	if (!tnr_hint_is_staging(&rm->staging_search, &rm->objects,
				 exchange->thread, &exchange->plan))
		return;
	object = tnr_rm_find(rm, alloc->client, alloc->object);
	tnr_debug("object %#x is a checkpoint's buffer", alloc->object);
	if (object)
		object->kind = TNR_KIND_DOWNLOAD;
}

static struct tnr_rm_object *find_freed(struct tnr_rm *rm,
					const struct tnr_plan *plan)
{
	const struct nv_rm_free *call = tnr_plan_escape(plan, NV_ESC_RM_FREE);

	return call ? tnr_rm_find(rm, call->client, call->object) : NULL;
}

static void explain_refusal(struct tnr_rm *rm, struct tnr_plan *plan)
{
	switch (tnr_plan_status(plan)) {
	case TNR_STATUS_NO_PROFILING:
		if (!rm->told_of_profiling)
			tnr_log("this client may not profile or debug the GPU: ask the GPU host's operator for 'profiling = yes' in its key's section of gpud.conf");
		rm->told_of_profiling = true;
		tnr_plan_set_status(plan, NV_ERR_INSUFFICIENT_PERMISSIONS);
		break;
	case TNR_STATUS_MAPPED_AND_SHARED:
		tnr_log("a CPU cannot map memory that another process has, unless it is host memory that its owner exported before passing the descriptor");
		tnr_plan_set_status(plan, NV_ERR_NOT_SUPPORTED);
		break;
	default:
		break;
	}
}

void tnr_rm_after(struct tnr_rm *rm, struct tnr_exchange *exchange,
		  bool succeeded)
{
	struct tnr_rm_object *freed = find_freed(rm, &exchange->plan);
	const unsigned int returning = rm->returning;
	struct tnr_object_place place;

	explain_refusal(rm, &exchange->plan);
	if (succeeded)
		tnr_clock_after(rm, exchange);
	if (freed && succeeded)
		tnr_object_forget(&rm->objects, &freed->node);
	else if (succeeded && tnr_object_place_of(&exchange->plan, &place) &&
		 !place.duplicate)
		add(rm, exchange, &place);
	else if (succeeded && exchange->plan.uvm)
		tnr_uvm_after(rm, exchange);
	else if (succeeded)
		tnr_alias_after(rm, exchange);
	if (rm->returning != returning)
		exchange->returning = rm;
	tnr_rm_mapping_after(rm, exchange, succeeded);
	if (succeeded)
		find_copy_buffers(rm, exchange);
	if (succeeded && rm->connection->hints)
		find_staging(rm, exchange);
	tnr_channel_bind_all(rm);
}

static const char *find_refusal(struct tnr_rm *rm, const struct tnr_plan *plan)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	struct nv_channel_params channel;

	if (alloc && tnr_plan_channel(plan, &channel))
		return tnr_channel_check(rm, alloc->client, &channel);
	return tnr_alias_check(rm, plan);
}

uint32_t tnr_rm_before(struct tnr_rm *rm, struct tnr_exchange *exchange)
{
	const struct tnr_plan *plan = &exchange->plan;
	struct tnr_rm_object *freed = find_freed(rm, plan);
	const char *refusal = find_refusal(rm, plan);

	if (refusal) {
		tnr_log("%s", refusal);
		return NV_ERR_NOT_SUPPORTED;
	}
	if (freed)
		tnr_rm_mapping_end_devices(rm, freed);
	if (plan->uvm)
		tnr_uvm_before(rm, plan);
	tnr_clock_before(exchange);
	tnr_alias_before(rm, exchange);
	return tnr_rm_mapping_before(rm, exchange);
}
