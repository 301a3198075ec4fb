// SPDX-License-Identifier: MIT
#include "gpud/worker/worker.h"
#include "lib/base/log.h"
#include "lib/io/local.h"
#include "lib/link/tls.h"

#include <unistd.h>

#define HANDSHAKE_TIME (5 * TNR_SECOND)
/* A client that has sent nothing may never have got its WELCOME. */
#define STRANGER_TIME (10 * TNR_SECOND)

bool tnr_hold_start_tls(struct tnr_link *link, struct tnr_tls *tls)
{
	tnr_link_send(link, TNR_FRAME_START_TLS, NULL, 0);
	tnr_link_secure(link, tls, tnr_now() + HANDSHAKE_TIME);
	if (!tnr_tls_established(tls))
		tnr_log("no TLS connection: %s", tnr_link_failure(link));
	return tnr_tls_established(tls);
}

void tnr_hold_offer(struct tnr_hold *hold, const struct tnr_order *order,
		    int socket)
{
	if (hold->offered)
		close(hold->socket);
	hold->offered = socket >= 0;
	hold->socket = socket;
	hold->position = order->position;
	hold->protection = order->protection;
}

void tnr_hold_add_flow(struct tnr_link *link, const struct tnr_order *order,
		       int socket)
{
	const struct tnr_protection *protection = &order->protection;
	struct tnr_flows *flows = socket < 0 ? NULL : tnr_link_flows(link);
	struct tnr_tls *tls = NULL;

	if (flows && protection->keyed)
		tls = tnr_tls_create(TNR_TLS_SERVER, &protection->psk);
	if (flows && (tls || !protection->keyed))
		tnr_flows_accept(flows, socket, tls);
	else
		tnr_local_close(&socket, 1);
}

void tnr_hold_extend(struct tnr_worker *worker)
{
	const uint64_t now = tnr_now();

	worker->link.heard_at = now;
	worker->hold.until = now + tnr_max(worker->hold.time, STRANGER_TIME);
}

static void unplug(struct tnr_worker *worker)
{
	struct tnr_hold *hold = &worker->hold;

	tnr_link_unplug(&worker->link);
	hold->until = tnr_now() + (tnr_link_position(&worker->link) ?
					   hold->time :
					   tnr_min(hold->time, STRANGER_TIME));
}

/* The handshake runs the loop, which may bring the next offer. */
static void resume(struct tnr_worker *worker)
{
	struct tnr_hold *hold = &worker->hold;
	const uint64_t position = hold->position;
	const bool keyed = hold->protection.keyed;
	struct tnr_wire_position ours;
	struct tnr_tls *tls = NULL;
	struct tnr_link greeter;

	if (worker->link.fd >= 0)
		unplug(worker);
	hold->offered = false;
	tnr_link_init(&greeter, worker->loop, hold->socket);
	if (keyed)
		tls = tnr_tls_create(TNR_TLS_SERVER, &hold->protection.psk);
	tnr_key_wipe(&hold->protection.psk);
	if (keyed && (!tls || !tnr_hold_start_tls(&greeter, tls))) {
		tnr_link_unplug(&greeter);
		tnr_link_destroy(&greeter);
		return;
	}

	ours.bytes = tnr_link_position(&worker->link);
	tnr_link_send(&greeter, TNR_FRAME_RESUMED, &ours, sizeof(ours));
	if (tnr_link_plug(&worker->link, &greeter, position))
		tnr_log("the link is back");
}

bool tnr_hold_tend(struct tnr_worker *worker)
{
	struct tnr_link *link = &worker->link;
	struct tnr_hold *hold = &worker->hold;

	if (link->error) {
		if (!hold->time || !tnr_link_is_cut(link))
			return false;
		tnr_log("the link is lost: %s; waiting up to %llu s for the client",
			tnr_link_failure(link), hold->time / TNR_SECOND);
		unplug(worker);
	}
	if (hold->offered)
		resume(worker);
	if (link->fd >= 0 || hold->offered || tnr_now() < hold->until)
		return true;
	tnr_log("the client has not come back");
	return false;
}
