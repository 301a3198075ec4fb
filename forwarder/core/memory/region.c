// SPDX-License-Identifier: MIT
/* The life of a region, and of the set of them. */
#include "forwarder/core/memory/private.h"

struct tnr_regions *tnr_regions_create(struct tnr_connection *connection,
				       const struct tnr_regions_ops *ops,
				       void *context)
{
	struct tnr_regions *regions = tnr_zalloc(sizeof(*regions));

	regions->connection = connection;
	regions->link = &connection->link;
	regions->ops = ops;
	regions->context = context;
	regions->audit = tnr_env_is("TNR_AUDIT", "1");
	regions->overlaps = tnr_env_is("TNR_OVERLAP", "1");
	regions->gpu_idle = true;
	tnr_watch_set_init(&regions->dirty);
	return regions;
}

void tnr_regions_destroy(struct tnr_regions *regions)
{
	tnr_watch_set_free(&regions->dirty);
	tnr_map_free(&regions->all);
	tnr_map_free(&regions->doorbells);
	tnr_map_free(&regions->uploads);
	tnr_map_free(&regions->moving);
	tnr_map_free(&regions->slicing);
	tnr_map_free(&regions->joint.touched);
	tnr_buffer_free(&regions->pinned_stores);
	tnr_buffer_free(&regions->deferred);
	tnr_buffer_free(&regions->unacked);
	tnr_buffer_free(&regions->held_frames);
	tnr_buffer_free(&regions->hidden_runs);
	tnr_buffer_free(&regions->faults);
	free(regions);
}

void tnr_regions_restart(struct tnr_regions *regions)
{
	regions->batches = regions->submits = regions->done_submits = 0;
	regions->owed = 0;
	regions->gpu_idle = true;
	regions->turn = (struct tnr_turn){ 0 };
	regions->joint.state = TNR_JOINT_ALONE;
	regions->last_commands = (struct tnr_delta){ 0 };
	regions->unacked.size = regions->unacked_start = 0;
	regions->deferred.size = regions->deferred_start = 0;
	regions->held_frames.size = regions->hidden_runs.size = 0;
}

uint64_t tnr_regions_poll(struct tnr_regions *regions, bool polling)
{
	struct tnr_connection *connection = regions->connection;
	const struct tnr_turn *turn = &regions->turn;
	uint64_t due, now;

	tnr_fault_serve(regions);
	polling |= tnr_joint_poll(regions, tnr_fault_awaits_joint(regions));
	tnr_move_poll(regions);
	tnr_slice_poll(regions);
	tnr_send_poll(regions);
	if (connection->active) {
		tnr_regions_trap_doorbells(regions, false);
		connection->pace.active_at = connection->now = tnr_now();
		connection->active = false;
	}
	due = tnr_doorbell_poll(regions);
	now = connection->now;

	/* Until the doorbells are trapped, only polling finds a launch. */
	polling |= regions->doorbells.count &&
		   !tnr_pace_at_rest(&connection->pace, now);
	polling |= tnr_watch_set_count(&regions->dirty) ||
		   regions->moving.count ||
		   (turn->state != TNR_TURN_NONE && turn->contended);
	return tnr_min(tnr_pace_timeout(&connection->pace, now, polling),
		       due - tnr_min(due, now));
}

void tnr_regions_note_submit(struct tnr_regions *regions)
{
	regions->submits++;
	regions->gpu_idle = regions->dirty.skip_pinned = false;
	regions->gpu_busy_at = regions->connection->now;
	tnr_regions_end_grace(regions);
}

static const uint32_t wire_flags[TNR_KIND_DOWNLOAD + 1] = {
	[TNR_KIND_DOORBELL] = TNR_REGION_USERMODE,
	[TNR_KIND_SEMAPHORES] = TNR_REGION_FLAGS,
	[TNR_KIND_COUNTERS] = TNR_REGION_FLAGS,
};

struct tnr_region *tnr_region_new(struct tnr_regions *regions,
				  struct tnr_memory *memory,
				  const struct tnr_region_spec *spec)
{
	struct tnr_port *port = regions->connection->port;
	struct tnr_page_state *states = NULL;
	struct tnr_region *region;

	if (memory->pages <= TNR_MAX_REGION_PAGES &&
	    regions->all.count < TNR_MAX_REGIONS)
		states = calloc(memory->pages, sizeof(*states));
	if (!states) {
		if (spec->kind == TNR_KIND_BORROWED)
			port->ops->give_back(port, memory);
		port->ops->memory_destroy(port, memory);
		return NULL;
	}

	region = tnr_zalloc(sizeof(*region));
	*region = (struct tnr_region){
		.regions = regions,
		.owner = spec->owner,
		.id = tnr_new_id(regions->connection),
		.pages = memory->pages,
		.memory = memory,
		.states = states,
		.kind = spec->kind,
		.flags = wire_flags[spec->kind],
		.writable = !spec->read_only,
		.device = spec->device,
		.leased_first = !!memory->edges[0],
		.leased_end = spec->kind == TNR_KIND_PINNED ?
				      0 :
				      memory->pages - !!memory->edges[1]
	};
	memory->owner = region;
	tnr_map_put(&regions->all, region->id, region);
	if (region->flags & (TNR_REGION_FLAGS | TNR_REGION_USERMODE))
		tnr_region_keep_on_loss(region);
	if (region->kind == TNR_KIND_DOORBELL)
		tnr_region_make_direct(region, 0, region->pages);
	return region;
}

uint32_t tnr_region_id(const struct tnr_region *region)
{
	return region->id;
}

uint32_t tnr_region_flags(const struct tnr_region *region)
{
	return region->flags;
}

void *tnr_region_owner(const struct tnr_region *region)
{
	return region->owner;
}

void tnr_region_mapped(struct tnr_region *region)
{
	region->live = true;
	if (region->kind != TNR_KIND_DOORBELL)
		return;
	tnr_regions_trap_doorbells(region->regions, false);
	tnr_map_put(&region->regions->doorbells, region->id, region);
}

/* Nothing can fault on these pages, so both hosts compare them. */
static void watch_pinned(struct tnr_region *region, uint32_t first,
			 uint32_t end)
{
	struct tnr_wire_pages run = { region->id, first, end - first, 0 };

	for (uint32_t page = first; page < end; page++) {
		tnr_dirty_add(region, page, TNR_LANE_PINNED, true);
		region->states[page].content = TNR_VALID;
	}
	if (run.count)
		tnr_link_send(region->regions->link, TNR_FRAME_KEEP, &run,
			      sizeof(run));
}

void tnr_region_announce(struct tnr_region *region, uint32_t uvm_file,
			 uint64_t address)
{
	struct tnr_wire_region wire = { region->id, region->flags,
					region->pages, uvm_file, address };

	tnr_link_send(region->regions->link, TNR_FRAME_REGION, &wire,
		      sizeof(wire));
	region->live = true;
	region->anonymous = !uvm_file;
	watch_pinned(region, 0, region->leased_first);
	watch_pinned(region, region->leased_end, region->pages);
}

void tnr_region_classify(struct tnr_region *region, enum tnr_region_kind kind)
{
	if (region->joint ||
	    region->kind != (kind == TNR_KIND_COUNTERS ? TNR_KIND_SEMAPHORES :
							 TNR_KIND_DATA))
		return;
	region->kind = kind;
	if (kind == TNR_KIND_PUSHBUFFER)
		tnr_pushbuffer_begin(region);
	if (kind != TNR_KIND_UPLOAD)
		return;
	tnr_map_put(&region->regions->uploads, region->id, region);
	/* The CPU only writes it, and the next wait reports the loss. */
	tnr_region_keep_on_loss(region);
}

void tnr_region_note_first_commands(struct tnr_region *region)
{
	region->has_first_commands = true;
	tnr_region_keep_on_loss(region);
}

void tnr_region_destroy(struct tnr_region *region)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_port *port = regions->connection->port;
	struct tnr_wire_id end = { .id = region->id };

	if (region->live && !regions->connection->failed)
		tnr_link_send(regions->link, TNR_FRAME_REGION_END, &end,
			      sizeof(end));
	tnr_pushbuffer_end(region);
	tnr_slice_end_all(region);
	for (uint32_t page = 0; region->watch_count; page++)
		if (region->states[page].watch)
			tnr_dirty_remove(regions, region->states[page].watch);
	regions->owed -= region->owed;
	tnr_map_remove(&regions->joint.touched, region->id);
	tnr_map_remove(&regions->moving, region->id);
	tnr_map_remove(&regions->doorbells, region->id);
	tnr_map_remove(&regions->uploads, region->id);
	tnr_map_remove(&regions->all, region->id);
	port->ops->memory_destroy(port, region->memory);
	free(region->states);
	free(region);
}
