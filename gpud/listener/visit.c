// SPDX-License-Identifier: MIT
/* Connections that come for a session which exists: see enum tnr_visit. */
#include "gpud/listener/listener.h"

#include <unistd.h>

struct tnr_peer *tnr_peers_find(const struct tnr_peers *peers, uint64_t session)
{
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, peers, entry)
		if (peer->record.welcome.session == session &&
		    peer->record.hello.service == TNR_SERVICE_GPU)
			break;
	return peer;
}

static bool is_ending(const struct tnr_peer *peer)
{
	return peer->deadline != TNR_FOREVER && !peer->revoked;
}

/* Returns the key, if it is one of the session's client. */
static const struct tnr_key *check_key(struct tnr_peer *peer,
				       const struct tnr_transcript *transcript,
				       const struct tnr_proof *proof)
{
	const struct tnr_key *key = tnr_leases_verify(peer, transcript, proof);
	struct tnr_key mark;

	if (!key)
		return NULL;
	tnr_record_mark_key(&peer->record, key, &mark);
	if (!tnr_key_equal(&mark, &peer->record.key_mark)) {
		peer->record.key_mark = mark;
		tnr_record_update(peer);
	}
	peer->revoked = false;
	peer->deadline = TNR_FOREVER;
	return key;
}

/* The worker may be deep in a handshake on the old connection. This ends both. */
static bool hand_over(struct tnr_peer *peer, struct tnr_peer *visitor,
		      struct tnr_order *order)
{
	order->kind = TNR_ORDER_RESUME;
	order->position = visitor->record.hello.position;
	tnr_net_tune(visitor->socket);
	if (tnr_worker_order(peer, order, visitor->socket))
		return false;
	if (peer->socket >= 0) {
		tnr_usage_add_traffic(&peer->account->usage, peer->socket);
		shutdown(peer->socket, SHUT_RDWR);
		close(peer->socket);
	}
	peer->socket = visitor->socket;
	visitor->socket = -1;
	return true;
}

static bool add_flow(struct tnr_peer *peer, struct tnr_peer *visitor,
		     struct tnr_order *order)
{
	order->kind = TNR_ORDER_FLOW;
	tnr_net_tune(visitor->socket);
	if (tnr_worker_order(peer, order, visitor->socket))
		return false;
	close(visitor->socket);
	visitor->socket = -1;
	return true;
}

static bool carry_out(struct tnr_peer *peer, struct tnr_peer *visitor,
		      const struct tnr_transcript *transcript,
		      const struct tnr_key *key)
{
	struct tnr_order order = { .kind = TNR_ORDER_HOLD };
	bool done;

	if (transcript->hello.service == TNR_VISIT_END) {
		tnr_worker_dismiss(peer, "");
		return true;
	}
	if (transcript->hello.service == TNR_VISIT_HOLD)
		return !tnr_worker_order(peer, &order, -1);

	order.protection.keyed = key != NULL;
	if (key)
		tnr_key_derive_psk(key, transcript, &order.protection.psk);
	done = transcript->hello.service == TNR_VISIT_FLOW ?
		       add_flow(peer, visitor, &order) :
		       hand_over(peer, visitor, &order);
	tnr_key_wipe(&order.protection.psk);
	return done;
}

const char *tnr_visit_serve(struct tnr_peer *visitor,
			    const struct tnr_transcript *transcript,
			    enum tnr_rebuff *rebuff)
{
	const struct tnr_hello *hello = &transcript->hello;
	struct tnr_peer *peer =
		tnr_peers_find(&visitor->listener->working, hello->session);
	const struct tnr_key *key = NULL;

	*rebuff = TNR_REBUFF_CROWDED;
	if (!peer &&
	    tnr_peers_find(&visitor->listener->adopting, hello->session))
		return "the worker is busy";

	*rebuff = TNR_REBUFF_NO_SESSION;
	if (!peer || is_ending(peer) ||
	    hello->flags != peer->record.hello.flags ||
	    !tnr_key_verify((const void *)peer->record.welcome.secret,
			    transcript, &visitor->proofs[1]))
		return "the process's worker has ended";

	*rebuff = TNR_REBUFF_WRONG_KEY;
	/* Only a RESUME replaces the key that protects the connection. */
	if (hello->service == TNR_VISIT_FLOW && peer->revoked)
		return TNR_REVOKED;
	if (hello->flags & TNR_HELLO_KEYED &&
	    !(key = check_key(peer, transcript, &visitor->proofs[0]))) {
		if (!peer->revoked)
			return "wrong key: it is not this client's";
		/* Not at once, since the client may have a second key to try. */
		peer->deadline =
			tnr_min(peer->deadline, tnr_now() + TNR_SECOND);
		return TNR_REVOKED;
	}

	*rebuff = TNR_REBUFF_CROWDED;
	return carry_out(peer, visitor, transcript, key) ? NULL :
							   "the worker is busy";
}
