// SPDX-License-Identifier: MIT
/*
 * Shared memory has one writer at a time. Otherwise atomics would lose updates,
 * and two stores could cross on the wire, so that each processor read the other's
 * old value. The worker cannot make the GPU wait for one page, so time is sliced
 * instead: the CPU writes only in a turn, during which no work runs.
 *
 * While the GPU is idle a turn lasts until the next launch. Otherwise it is short.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

/*
 * The driver's own memory holds none of the application's words. What only
 * graphics can address is handed over at a submission, and never shared in one.
 */
bool tnr_turn_is_needed(const struct tnr_region *region)
{
	if (region->kind == TNR_KIND_MANAGED)
		return true;
	return (region->kind == TNR_KIND_DATA ||
		region->kind == TNR_KIND_BORROWED) &&
	       (region->anonymous || region->kernels_reach) &&
	       !region->device && !region->has_first_commands &&
	       !region->regions->overlaps;
}

void tnr_region_note_kernels_reach(struct tnr_region *region)
{
	const bool needed = tnr_turn_is_needed(region);

	region->kernels_reach = true;
	if (needed || !tnr_turn_is_needed(region) || !region->watch_count)
		return;
	/* These were granted outside a turn. */
	for (uint32_t page = 0; page < region->pages; page++)
		if (region->states[page].watch)
			tnr_lease_close(&region->regions->dirty,
					region->states[page].watch);
}

bool tnr_turn_take(struct tnr_regions *regions)
{
	struct tnr_turn *turn = &regions->turn;

	if (turn->state != TNR_TURN_NONE)
		return turn->state == TNR_TURN_HELD;
	*turn = (struct tnr_turn){ .patience = turn->patience };
	/* Only our next launch can start the GPU, so gpud need not know. */
	if (tnr_gpu_stays_idle(regions)) {
		turn->state = TNR_TURN_HELD;
		return true;
	}
	tnr_link_send(regions->link, TNR_FRAME_TURN, NULL, 0);
	turn->state = TNR_TURN_ASKED;
	turn->asked = true;
	return false;
}

static void wait_for_writes(struct tnr_turn *turn, uint32_t pages)
{
	turn->quiet_at =
		tnr_max(turn->quiet_at, tnr_now() + turn->patience +
						pages * TNR_PAGE_WRITE_TIME);
}

int tnr_turn_granted(struct tnr_regions *regions, struct tnr_reader *frame)
{
	const struct tnr_wire_turn *grant =
		tnr_reader_get(frame, struct tnr_wire_turn);
	struct tnr_turn *turn = &regions->turn;

	if (!grant || turn->state != TNR_TURN_ASKED)
		return -EPROTO;
	turn->state = TNR_TURN_HELD;
	turn->contended |= grant->paused;
	turn->patience = tnr_max(turn->patience, TNR_FIRST_TURN_PATIENCE);
	turn->began_at = tnr_now();
	wait_for_writes(turn, 0);
	regions->connection->active = true;
	return 0;
}

void tnr_turn_note_grant(struct tnr_regions *regions, uint32_t pages, bool bulk)
{
	regions->turn.fills |= bulk;
	wait_for_writes(&regions->turn, pages);
}

void tnr_turn_note_write(struct tnr_regions *regions)
{
	regions->turn.used = true;
	wait_for_writes(&regions->turn, 0);
}

/* A thread that waits for a page has not stopped writing. */
bool tnr_turn_is_due(const struct tnr_regions *regions)
{
	const struct tnr_connection *connection = regions->connection;
	const struct tnr_turn *turn = &regions->turn;
	uint64_t longest =
		tnr_max(turn->fills ? TNR_FILL_TURN_TIME : TNR_TURN_TIME,
			turn->patience) +
		TNR_TERM_ROUND_TRIPS * connection->round_trip;

	return turn->state == TNR_TURN_HELD && turn->contended &&
	       (connection->now >= turn->began_at + longest ||
		(connection->now >= turn->quiet_at && !regions->faults.size));
}

bool tnr_turn_expire(struct tnr_regions *regions)
{
	if (!tnr_turn_is_due(regions))
		return false;
	regions->turn.state = TNR_TURN_ENDING;
	return true;
}

void tnr_turn_before_send(struct tnr_regions *regions, bool launched)
{
	struct tnr_turn *turn = &regions->turn;
	struct tnr_watch *watch;

	/* gpud keeps the launch, or a stream of them would starve the writer. */
	if (launched && turn->state == TNR_TURN_ASKED)
		turn->contended = true;
	if (launched && turn->state == TNR_TURN_HELD && !turn->contended)
		turn->state = TNR_TURN_ENDING;
	if (turn->state != TNR_TURN_ENDING)
		return;
	for_each_leased(watch, &regions->dirty)
		if (tnr_turn_is_needed(watch->region))
			tnr_lease_close(&regions->dirty, watch);
}

void tnr_turn_after_send(struct tnr_regions *regions)
{
	struct tnr_turn *turn = &regions->turn;

	if (turn->state != TNR_TURN_ENDING)
		return;
	if (turn->asked)
		tnr_link_send(regions->link, TNR_FRAME_TURN_END, NULL, 0);
	turn->state = TNR_TURN_NONE;
	/* A fault may be waiting to ask for the next. */
	regions->connection->active = true;
	/* However long the woken thread waits for a CPU, some turn outlasts that. */
	if (turn->contended)
		turn->patience = turn->used ? 0 :
					      tnr_min(2 * turn->patience,
						      TNR_LAST_TURN_PATIENCE);
}
