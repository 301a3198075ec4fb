// SPDX-License-Identifier: MIT
/* The listener's side of broker.h: what each worker has, and who may see it. */
#include "gpud/listener/listener.h"
#include "lib/io/local.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <unistd.h>

/* A lease's key is a key of its own, though its memory counts as its client's. */
static bool same_key(const struct tnr_peer *a, const struct tnr_peer *b)
{
	return a->account == b->account && a->record.lease == b->record.lease;
}

/* The time that it takes must give no cookie away. */
static void pass_on(struct tnr_peer *asker,
		    const struct tnr_wire_ticket *ticket, int answer)
{
	const struct tnr_order order = { TNR_ORDER_LEND, .file = ticket->file };
	struct tnr_peer *peer, *lender = NULL;

	TAILQ_FOREACH(peer, &asker->listener->working, entry)
		if (same_key(peer, asker) &&
		    !CRYPTO_memcmp(peer->record.welcome.cookie, ticket->cookie,
				   sizeof(ticket->cookie)))
			lender = peer;
	if (lender)
		tnr_worker_order(lender, &order, answer);
	else
		tnr_local_send(answer, "", 1, NULL, 0);
}

static bool same_domain(const struct tnr_hello *a, const struct tnr_hello *b)
{
	return !memcmp(a->boot_id, b->boot_id, sizeof(a->boot_id)) &&
	       a->pid_namespace == b->pid_namespace;
}

static void list_pids(struct tnr_peer *asker, int answer)
{
	struct tnr_pid_pair pairs[TNR_MAX_WORKERS];
	struct tnr_peer *peer;
	size_t count = 0;

	TAILQ_FOREACH(peer, &asker->listener->working, entry)
		if (same_key(peer, asker) &&
		    same_domain(&peer->record.hello, &asker->record.hello))
			pairs[count++] =
				(struct tnr_pid_pair){ peer->record.pid,
						       peer->record.hello.pid };
	tnr_local_send(answer, pairs, count * sizeof(*pairs), NULL, 0);
}

static bool own_client(struct tnr_peer *asker, struct tnr_peer *owner,
		       uint32_t client)
{
	if (asker->holdings.clients == TNR_MAX_CLIENTS ||
	    (owner && !same_key(owner, asker)))
		return false;
	if (owner)
		owner->holdings.clients--;
	asker->holdings.clients++;
	tnr_map_put(&asker->listener->clients, client, asker);
	return true;
}

static bool disown_client(struct tnr_peer *asker, const struct tnr_peer *owner,
			  uint32_t client)
{
	if (owner != asker)
		return false;
	asker->holdings.clients--;
	tnr_map_remove(&asker->listener->clients, client);
	return true;
}

static bool within(uint64_t limit, uint64_t held, uint64_t more)
{
	return !more || tnr_fits(held, more, limit ?: UINT64_MAX);
}

static struct tnr_cost sum_memory(const struct tnr_peer *asker)
{
	struct tnr_cost held = { 0 };
	const struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &asker->listener->working, entry) {
		if (peer->account != asker->account)
			continue;
		held.gpu_bytes += peer->holdings.memory.gpu_bytes;
		held.pinned_bytes += peer->holdings.memory.pinned_bytes;
	}
	return held;
}

static bool pay(struct tnr_peer *asker, const struct tnr_cost *cost)
{
	const struct tnr_policy *policy = &asker->record.policy;
	const struct tnr_cost held = sum_memory(asker);

	if (!within(policy->max_gpu_bytes, held.gpu_bytes, cost->gpu_bytes) ||
	    !within(policy->max_pinned_bytes, held.pinned_bytes,
		    cost->pinned_bytes)) {
		asker->account->refusals[TNR_REFUSED_MEMORY]++;
		return false;
	}
	asker->holdings.memory.gpu_bytes += cost->gpu_bytes;
	asker->holdings.memory.pinned_bytes += cost->pinned_bytes;
	return true;
}

static bool judge(struct tnr_peer *asker,
		  const struct tnr_broker_request *request)
{
	struct tnr_peer *owner =
		tnr_map_get(&asker->listener->clients, request->client);

	switch (request->kind) {
	case TNR_BROKER_OWN:
		return own_client(asker, owner, request->client);
	case TNR_BROKER_DISOWN:
		return disown_client(asker, owner, request->client);
	case TNR_BROKER_MAY_USE:
		return owner && same_key(owner, asker);
	case TNR_BROKER_PAY:
		return pay(asker, &request->cost);
	case TNR_BROKER_REFUND:
		tnr_cost_deduct(&asker->holdings.memory, &request->cost);
		return true;
	case TNR_BROKER_USE:
		return tnr_leases_let_use(asker, request->minor);
	default:
		return false;
	}
}

static void read_request(struct tnr_op *op, int events tnr_unused)
{
	struct tnr_peer *peer = container_of(op, struct tnr_peer, op);
	struct tnr_broker_request request;
	bool verdict;
	ssize_t size;
	int answer;

	size = tnr_local_receive(peer->control, &request, sizeof(request),
				 &answer, 1, MSG_DONTWAIT);
	if (size > 0 || size == -EAGAIN)
		tnr_registry_serve(peer);
	else if (peer->adopted)
		tnr_listener_bury(peer, 0);
	if (answer < 0)
		return;

	if (size != sizeof(request)) {
		/* Closing the socket is the answer. */
	} else if (request.kind == TNR_BROKER_BORROW) {
		pass_on(peer, &request.ticket, answer);
	} else if (request.kind == TNR_BROKER_PIDS) {
		list_pids(peer, answer);
	} else if (request.kind == TNR_BROKER_HELD) {
		const struct tnr_cost held = sum_memory(peer);

		tnr_local_send(answer, &held, sizeof(held), NULL, 0);
	} else if (request.kind == TNR_BROKER_FLEET) {
		tnr_leases_serve(peer->listener, peer, &request.fleet, answer);
	} else {
		verdict = judge(peer, &request);
		tnr_local_send(answer, &verdict, sizeof(verdict), NULL, 0);
	}
	close(answer);
}

void tnr_registry_serve(struct tnr_peer *peer)
{
	peer->op.done = read_request;
	tnr_loop_poll(peer->listener->loop, &peer->op, peer->control, POLLIN);
}

void tnr_registry_book(struct tnr_peer *peer,
		       const struct tnr_worker_report *report)
{
	peer->holdings.memory = report->paid;
	for (uint32_t minor = 0; minor <= TNR_NODE_LAST_GPU; minor++)
		if (report->uses[minor])
			tnr_leases_book_use(peer, minor);
	for (size_t i = 0; i < tnr_min(report->client_count, TNR_MAX_CLIENTS);
	     i++)
		judge(peer, &(struct tnr_broker_request){
				    .kind = TNR_BROKER_OWN,
				    .client = report->clients[i] });
}

void tnr_registry_forget(struct tnr_peer *peer)
{
	struct tnr_map *clients = &peer->listener->clients;

	tnr_loop_cancel(peer->listener->loop, &peer->op);
	for (size_t i = clients->count; i--;)
		if (clients->entries[i].value == peer)
			tnr_map_remove(clients, clients->entries[i].key);
}
