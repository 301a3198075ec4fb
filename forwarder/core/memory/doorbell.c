// SPDX-License-Identifier: MIT
/*
 * The doorbell's page is local memory, which also shows the GPU's clock. While
 * the session is awake it keeps that clock going. At rest it takes the page
 * away, so that a launch or a look at the clock wakes it.
 */
#include "forwarder/core/memory/private.h"
#include "lib/abi/nvidia.h"

/* More than two clocks part between two readings. */
#define DRIFT ((int64_t)TNR_MS)

static void tick(struct tnr_region *region)
{
	_Atomic uint64_t *clock =
		(void *)(region->memory->view + NV_USERMODE_TIME_LOW);

	/* A new offset must not turn it back. */
	if (region->has_clock)
		atomic_store_explicit(clock,
				      tnr_max(*clock,
					      tnr_now() + region->clock_offset),
				      memory_order_relaxed);
}

static void set_access(struct tnr_regions *regions)
{
	for (size_t i = 0; i < regions->doorbells.count; i++) {
		struct tnr_region *region = regions->doorbells.entries[i].value;
		enum tnr_access access = TNR_ACCESS_WRITE;

		tick(region);
		if (regions->doorbells_trapped)
			access = region->has_clock && !regions->clock_until ?
					 TNR_ACCESS_NONE :
					 TNR_ACCESS_READ;
		region->states[0].granted = access;
		tnr_region_enforce(region, 0, 1);
	}
}

void tnr_regions_trap_doorbells(struct tnr_regions *regions, bool trapped)
{
	if (regions->doorbells_trapped == trapped)
		return;
	regions->doorbells_trapped = trapped;
	regions->clock_until = regions->clock_term = 0;
	regions->connection->stats.rests += trapped;
	set_access(regions);
}

/* A read is no reason to spin: a thread that waits may keep reading the page. */
void tnr_doorbell_fault(struct tnr_region *region, bool write)
{
	struct tnr_regions *regions = region->regions;

	if (write) {
		regions->connection->active = true;
		tnr_regions_trap_doorbells(regions, false);
	} else if (regions->doorbells_trapped && !regions->clock_until) {
		regions->clock_term =
			tnr_min(2 * regions->clock_term ?: TNR_FIRST_CLOCK_TERM,
				TNR_LAST_CLOCK_TERM);
		regions->clock_until = tnr_now() + regions->clock_term;
		set_access(regions);
	}
	tnr_region_reenforce(region, 0, 1);
}

void tnr_doorbell_set_clock(struct tnr_region *region, uint64_t time)
{
	uint64_t round_trip = region->regions->connection->round_trip;
	uint64_t offset = time + round_trip / 2 - tnr_now();

	/* A reading that an outage has held up is too low. */
	if (region->has_clock &&
	    (int64_t)(region->clock_offset - offset) > DRIFT)
		offset = region->clock_offset - DRIFT;
	region->has_clock = true;
	region->clock_offset = offset;
	tick(region);
}

uint64_t tnr_doorbell_poll(struct tnr_regions *regions)
{
	if (!regions->doorbells_trapped) {
		for (size_t i = 0; i < regions->doorbells.count; i++)
			tick(regions->doorbells.entries[i].value);
	} else if (regions->clock_until &&
		   regions->connection->now >= regions->clock_until) {
		regions->clock_until = 0;
		set_access(regions);
	}
	return regions->clock_until ?: TNR_FOREVER;
}
