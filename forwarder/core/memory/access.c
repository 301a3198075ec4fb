// SPDX-License-Identifier: MIT
/* What the application may do with each page. */
#include "forwarder/core/memory/private.h"

static enum tnr_access due_access(const struct tnr_page_state *state)
{
	return state->hidden ? TNR_ACCESS_NONE : state->granted;
}

static bool enforce(struct tnr_region *region, uint32_t first, uint32_t count,
		    bool always)
{
	struct tnr_page_state *states = region->states;
	struct tnr_port *port = region->regions->connection->port;
	uint32_t end = first + count, next;
	bool busy = false;

	if (region->regions->connection->failed)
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

void tnr_region_keep_on_loss(struct tnr_region *region)
{
	struct tnr_port *port = region->regions->connection->port;

	port->ops->on_loss(port, region->memory, 0, NULL);
}

void tnr_regions_trap_doorbells(struct tnr_regions *regions, bool trapped)
{
	if (regions->doorbells_trapped == trapped)
		return;
	regions->doorbells_trapped = trapped;
	regions->connection->stats.rests += trapped;

	for (size_t i = 0; i < regions->doorbells.count; i++) {
		struct tnr_region *region = regions->doorbells.entries[i].value;

		region->states[0].granted = trapped ? TNR_ACCESS_READ :
						      TNR_ACCESS_WRITE;
		tnr_region_enforce(region, 0, 1);
	}
}
