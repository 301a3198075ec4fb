// SPDX-License-Identifier: MIT
/*
 * Managed memory has one writer at a time, as it has on a local GPU, or atomics
 * would lose updates. The worker cannot make the GPU wait for one page, so time
 * is sliced instead: the CPU writes only in a turn, during which no work runs.
 *
 * While the GPU is idle a turn lasts until the next launch. Otherwise it is
 * short, and the GPU then gets at least as long.
 */
#include "forwarder/core/memory/private.h"

#include <errno.h>

bool tnr_turn_take(struct tnr_regions *regions)
{
	struct tnr_turn *turn = &regions->turn;

	if (turn->state == TNR_TURN_NONE &&
	    regions->connection->now >= turn->next_at) {
		tnr_link_send(regions->link, TNR_FRAME_TURN, NULL, 0);
		turn->state = TNR_TURN_ASKED;
		turn->contended = turn->used = false;
	}
	return turn->state == TNR_TURN_HELD;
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
	tnr_turn_use(regions, false);
	regions->connection->active = true;
	return 0;
}

void tnr_turn_use(struct tnr_regions *regions, bool written)
{
	regions->turn.used |= written;
	regions->turn.quiet_at = tnr_now() + regions->turn.patience;
}

/* A thread that waits for a page has not stopped writing. */
bool tnr_turn_is_due(const struct tnr_regions *regions)
{
	const struct tnr_connection *connection = regions->connection;
	const struct tnr_turn *turn = &regions->turn;
	uint64_t longest = tnr_max(TNR_TURN_TIME, turn->patience) +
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
	if (turn->state == TNR_TURN_ENDING)
		TAILQ_FOREACH(watch, &regions->dirty.lanes[TNR_LANE_MANAGED],
			      entry)
			tnr_lease_close(&regions->dirty, watch);
}

void tnr_turn_after_send(struct tnr_regions *regions)
{
	struct tnr_turn *turn = &regions->turn;
	uint64_t now;

	if (turn->state != TNR_TURN_ENDING)
		return;
	tnr_link_send(regions->link, TNR_FRAME_TURN_END, NULL, 0);
	turn->state = TNR_TURN_NONE;
	if (!turn->contended)
		return;
	now = tnr_now();
	turn->next_at = now + (now - turn->began_at);
	/* However long the woken thread waits for a CPU, some turn outlasts that. */
	turn->patience = turn->used ? 0 :
				      tnr_min(2 * turn->patience,
					      TNR_LAST_TURN_PATIENCE);
}
