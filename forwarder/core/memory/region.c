// SPDX-License-Identifier: MIT
#include "forwarder/core/rm/object.h"

#include <stdlib.h>

struct tnr_region *tnr_region_new(struct tnr_session *session,
				  struct tnr_memory *memory, uint32_t flags)
{
	struct tnr_page_state *states = NULL;
	struct tnr_region *region;

	if (memory->pages <= TNR_MAX_REGION_PAGES &&
	    session->regions.count < TNR_MAX_REGIONS)
		states = calloc(memory->pages, sizeof(*states));
	if (!states) {
		session->port->ops->memory_destroy(session->port, memory);
		return NULL;
	}

	region = tnr_zalloc(sizeof(*region));
	region->session = session;
	region->id = tnr_session_new_id(session);
	region->flags = flags;
	region->memory = memory;
	region->pages = memory->pages;
	region->states = states;
	region->writable = true;
	memory->owner = region;
	tnr_map_put(&session->regions, region->id, region);
	if (flags & (TNR_REGION_FLAGS | TNR_REGION_USERMODE))
		tnr_region_keep_on_loss(region);
	return region;
}

void tnr_region_keep_on_loss(struct tnr_region *region)
{
	struct tnr_port *port = region->session->port;

	port->ops->on_loss(port, region->memory, 0, NULL);
}

void tnr_region_announce(struct tnr_region *region, uint32_t uvm_file)
{
	struct tnr_wire_region wire = { region->id, region->flags,
					region->pages, uvm_file,
					region->address };

	tnr_link_send(&region->session->link, TNR_FRAME_REGION, &wire,
		      sizeof(wire));
	region->live = true;
}

static void forget_dirty_pages(struct tnr_region *region)
{
	struct tnr_session *session = region->session;
	struct tnr_watch *watch, *next;

	for (int lane = 0; lane < TNR_LANES; lane++) {
		for (watch = TAILQ_FIRST(&session->dirty.lanes[lane]); watch;
		     watch = next) {
			next = TAILQ_NEXT(watch, entry);
			if (watch->region == region)
				tnr_dirty_remove(session, watch);
		}
	}
}

void tnr_region_destroy(struct tnr_region *region)
{
	struct tnr_session *session = region->session;
	struct tnr_wire_id end = { .id = region->id };

	/* The GPU may go on using memory that the CPU has unmapped. */
	if (region->live && !session->failed) {
		tnr_send_changes(session);
		tnr_link_send(&session->link, TNR_FRAME_REGION_END, &end,
			      sizeof(end));
	}
	region->live = false;

	tnr_channel_forget_region(region);
	tnr_pushbuffer_end(region);
	forget_dirty_pages(region);
	if (region->object)
		LIST_REMOVE(region, object_entry);
	tnr_map_remove(&session->usermodes, region->id);
	tnr_map_remove(&session->uploads, region->id);
	tnr_map_remove(&session->regions, region->id);
	session->port->ops->memory_destroy(session->port, region->memory);
	free(region->states);
	free(region);
}

static enum tnr_access due_access(const struct tnr_page_state *state)
{
	return state->hidden ? TNR_ACCESS_NONE : state->granted;
}

static bool enforce(struct tnr_region *region, uint32_t first, uint32_t count,
		    bool always)
{
	struct tnr_page_state *states = region->states;
	struct tnr_port *port = region->session->port;
	uint32_t end = first + count, next;
	bool busy = false;

	if (region->session->failed)
		return false;
	for (; first < end; first = next) {
		enum tnr_access access = due_access(&states[first]);
		bool needed = always;

		for (next = first;
		     next < end && due_access(&states[next]) == access;
		     next++) {
			needed |= states[next].access != access;
			states[next].access = access;
		}
		if (needed)
			busy |= port->ops->protect(port, region->memory, first,
						   next - first, access);
	}
	return busy;
}

void tnr_region_enforce(struct tnr_region *region, uint32_t first,
			uint32_t count)
{
	enforce(region, first, count, false);
}

bool tnr_region_reenforce(struct tnr_region *region, uint32_t first,
			  uint32_t count)
{
	return enforce(region, first, count, true);
}

void tnr_region_make_direct(struct tnr_region *region, uint32_t first,
			    uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++) {
		struct tnr_page_state *state = &region->states[page];

		if (state->watch)
			tnr_dirty_remove(region->session, state->watch);
		state->direct++;
		/* gpud's lease runs out by itself; what it sends is ignored. */
		state->content = TNR_STALE;
		state->hidden = false;
		/* Most of a pushbuffer is never used. Its first faults map it. */
		if (!region->one_way)
			state->granted = TNR_ACCESS_WRITE;
	}
	tnr_region_enforce(region, first, count);
}

void tnr_region_end_direct(struct tnr_region *region, uint32_t first,
			   uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++)
		if (!--region->states[page].direct)
			region->states[page].granted = TNR_ACCESS_NONE;
	tnr_region_enforce(region, first, count);
}

void tnr_session_unmapped(struct tnr_session *session,
			  struct tnr_memory *memory)
{
	struct tnr_region *region = memory->owner;

	session->active = true;
	region->unmapped = true;
	if (!region->registrations)
		tnr_region_destroy(region);
}
