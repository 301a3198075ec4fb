// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"

#include <errno.h>

int tnr_cpu_turn_ask(struct tnr_worker *worker)
{
	struct tnr_cpu_turn *turn = &worker->turn;

	if (turn->asked || turn->held)
		return -EPROTO;
	turn->asked = true;
	/* Work that has outlasted a pause is unlikely to end soon. */
	turn->due =
		tnr_max(turn->due, tnr_now() + (worker->channels.pauses ?
							TNR_SHORTEST_GPU_TURN :
							TNR_TURN_WAIT));
	return 0;
}

bool tnr_cpu_turn_grant(struct tnr_worker *worker)
{
	struct tnr_cpu_turn *turn = &worker->turn;
	struct tnr_wire_turn grant = { 0 };
	uint64_t now;

	if (!turn->asked)
		return false;
	now = tnr_now();
	if (now < turn->due && tnr_channels_are_running(worker))
		return false;
	grant.paused = tnr_channels_pause(worker);
	*turn = (struct tnr_cpu_turn){ .held = true,
				       .paused_at = grant.paused ? now : 0 };
	tnr_send_changes_back(worker);
	tnr_link_send(&worker->link, TNR_FRAME_TURN_GRANT, &grant,
		      sizeof(grant));
	return true;
}

/* Work that has waited then runs for as long, however greedy the CPU. */
int tnr_cpu_turn_end(struct tnr_worker *worker)
{
	struct tnr_cpu_turn *turn = &worker->turn;
	const uint64_t now = tnr_now();

	if (!turn->held)
		return -EPROTO;
	turn->held = false;
	if (turn->paused_at)
		turn->due = now + tnr_min(now - turn->paused_at,
					  TNR_LONGEST_GPU_TURN);
	tnr_lease_clothe(worker);
	return 0;
}
