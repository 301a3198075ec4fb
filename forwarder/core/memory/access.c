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
	struct tnr_span leased = tnr_region_span(region, first, first + count);
	uint32_t end = leased.first + leased.count, next;
	bool busy = false;

	if (region->regions->connection->failed)
		return false;
	for (first = leased.first; first < end; first = next) {
		enum tnr_access access = due_access(&states[first]);
		bool needed = always, held;

		for (next = first;
		     next < end && due_access(&states[next]) == access;
		     next++) {
			needed |= states[next].access != access;
			states[next].access = access;
		}
		if (!needed)
			continue;
		held = port->ops->protect(port, region->memory, first,
					  next - first, access);
		for (uint32_t page = first; page < next; page++)
			states[page].in_io = held && access == TNR_ACCESS_NONE;
		busy |= held;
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
