// SPDX-License-Identifier: MIT
#include "cli/pool/idle.h"
#include "cli/move/move.h"
#include "cli/pool/fleet.h"
#include "lib/base/log.h"

/* Work that outlasts this means that the process is waiting for it, and is not idle. */
#define LOCK_MS 1000

static enum tnr_idle_result examine(struct tnr_target *target, uint64_t seconds)
{
	if (target->answer.idle_ms < seconds * 1000)
		return TNR_IDLE_BUSY;
	return tnr_park_is_possible(target) ? TNR_IDLE_PARKED : TNR_IDLE_FAILED;
}

static enum tnr_idle_result visit(const struct tnr_fleet_session *session,
				  uint64_t seconds, bool parks)
{
	const pid_t pid = tnr_target_find(session->pid_namespace, session->pid);
	enum tnr_idle_result result;
	struct tnr_target target;

	if (session->watches)
		return TNR_IDLE_PARKED;
	if (!pid)
		return TNR_IDLE_BUSY;
	if (!tnr_target_open(&target, pid))
		return TNR_IDLE_FAILED;
	target.lock_ms = LOCK_MS;
	result = examine(&target, seconds);
	if (!result && parks && !tnr_park(&target))
		result = TNR_IDLE_FAILED;
	else if (!result && parks)
		tnr_log("process %d has been idle for %lu s, and is parked until it next calls CUDA",
			pid, seconds);
	if (result == TNR_IDLE_FAILED)
		tnr_log("so process %d keeps its GPU while it is idle", pid);
	tnr_target_close(&target);
	return result;
}

enum tnr_idle_result tnr_idle_main(char **arguments)
{
	const uint64_t seconds = strtoull(arguments[0], NULL, 10);
	enum tnr_idle_result result = TNR_IDLE_PARKED;
	struct tnr_listing listing;
	struct tnr_server server;
	bool listed;

	if (tnr_server_dial(&server, arguments[1], arguments[2]))
		return TNR_IDLE_BUSY;
	listed = tnr_fleet_list(&server, &listing);
	tnr_server_close(&server);
	if (!listed)
		return TNR_IDLE_BUSY;
	/* Parking some of them would free no GPU. */
	for (int parks = 0; parks < 2; parks++)
		for (uint32_t i = 0; !result && i < listing.head.session_count;
		     i++)
			result = visit(&listing.sessions[i], seconds, parks);
	tnr_listing_free(&listing);
	return result;
}
