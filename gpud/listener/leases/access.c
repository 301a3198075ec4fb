// SPDX-License-Identifier: MIT
/* Which GPUs a connection gets to see, and which a process gets to use. */
#include "gpud/listener/listener.h"

#include <poll.h>

/* Twice as long as a client takes to notice an outage. */
#define RETURN_TIME (2 * TNR_CLIENT_PATIENCE_SECONDS * TNR_SECOND)

const struct tnr_key *
tnr_leases_identify(struct tnr_peer *peer,
		    const struct tnr_transcript *transcript)
{
	const struct tnr_gpu_lease *lease;

	TAILQ_FOREACH(lease, &peer->listener->leases.list, entry) {
		const bool watches = !lease->standing &&
				     tnr_key_verify(&lease->watch_key,
						    transcript, peer->proofs);

		if (lease->state == TNR_FLEET_ENDING ||
		    (!watches &&
		     !tnr_key_verify(&lease->key, transcript, peer->proofs)))
			continue;
		peer->account = lease->account;
		peer->record.lease = lease->id;
		peer->record.policy.only_watches = watches;
		return watches ? &lease->watch_key : &lease->key;
	}
	return NULL;
}

const struct tnr_key *tnr_leases_verify(const struct tnr_peer *peer,
					const struct tnr_transcript *transcript,
					const struct tnr_proof *proof)
{
	const struct tnr_gpu_lease *lease = tnr_leases_of_peer(peer);
	const struct tnr_key *key = NULL;

	if (!peer->record.lease)
		return tnr_account_by_proof(&peer->listener->accounts,
					    transcript, proof,
					    &key) == peer->account ?
			       key :
			       NULL;
	if (lease)
		key = peer->record.policy.only_watches ? &lease->watch_key :
							 &lease->key;
	return key && tnr_key_verify(key, transcript, proof) ? key : NULL;
}

static void show_only(struct tnr_policy *policy,
		      const struct tnr_leases *leases, uint32_t shown)
{
	tnr_for_each_gpu(i, tnr_leases_allowed(leases, policy) & ~shown)
		policy->denied_minors[policy->denied_count++] =
			leases->gpus[i].minor;
}

/* Free ones if it can, since those are what it would get. */
static uint32_t choose_to_watch(const struct tnr_leases *leases,
				const struct tnr_gpu_lease *lease)
{
	const uint32_t count = lease->request.count;
	const uint32_t suitable =
		tnr_leases_suitable(leases, lease->account, &lease->request);
	const uint32_t free = suitable & ~(leases->leased | leases->used);

	return tnr_leases_pick(leases, free, count) ?:
		       tnr_leases_pick(leases, suitable, count);
}

static const char *admit_leased(struct tnr_policy *policy,
				const struct tnr_leases *leases,
				const struct tnr_gpu_lease *lease)
{
	uint32_t gpus = lease->gpus;

	if (!gpus && policy->only_watches)
		gpus = choose_to_watch(leases, lease);
	if (!gpus)
		return "the lease has no GPU now";
	show_only(policy, leases, gpus);
	tnr_for_each_gpu(i, gpus)
		policy->leased_minors[policy->leased_count++] =
			leases->gpus[i].minor;
	return NULL;
}

static bool is_cut_off(const struct tnr_peer *peer)
{
	struct pollfd closed = { peer->socket, .events = POLLRDHUP };

	return peer->socket < 0 || poll(&closed, 1, 0) > 0;
}

/*
 * A container that is killed takes its companions along, and its successor would find
 * the memory taken for hold-time. But their machine can evidently reach us.
 */
static void hurry_predecessors(const struct tnr_peer *new)
{
	const struct tnr_hello *hello = &new->record.hello;
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &new->listener->working, entry) {
		if (peer->record.lease != new->record.lease ||
		    peer->deadline != TNR_FOREVER ||
		    memcmp(peer->record.hello.boot_id, hello->boot_id,
			   sizeof(hello->boot_id)) ||
		    !is_cut_off(peer))
			continue;
		peer->revoked = true;
		peer->deadline = tnr_now() + RETURN_TIME;
	}
}

const char *tnr_leases_admit(struct tnr_peer *peer)
{
	const struct tnr_leases *leases = &peer->listener->leases;
	const struct tnr_gpu_lease *lease = tnr_leases_of_peer(peer);
	struct tnr_policy *policy = &peer->record.policy;
	const uint32_t allowed = tnr_leases_allowed(leases, policy);

	tnr_leases_plan(peer->listener);
	if (lease && lease->standing)
		hurry_predecessors(peer);
	if (lease)
		return admit_leased(policy, leases, lease);
	/* An attached machine keeps its nodes, while leases come and go. */
	if (peer->record.hello.service == TNR_SERVICE_HOST)
		return NULL;
	if (allowed && !(allowed & ~leases->leased))
		return TNR_FLEET_ALL_LEASED;
	show_only(policy, leases, ~leases->leased);
	return NULL;
}

static uint32_t set_of(const struct tnr_leases *leases, uint32_t minor)
{
	for (unsigned int i = 0; i < leases->gpu_count; i++)
		if (leases->gpus[i].minor == minor)
			return 1U << i;
	return 0;
}

void tnr_leases_book_use(struct tnr_peer *peer, uint32_t minor)
{
	if (tnr_policy_denies(&peer->record.policy, minor))
		return;
	peer->holdings.gpus |= set_of(&peer->listener->leases, minor);
	peer->listener->leases.stale = true;
}

static bool may_use(const struct tnr_peer *peer, uint32_t gpu)
{
	const struct tnr_leases *leases = &peer->listener->leases;
	const struct tnr_gpu_lease *lease = tnr_leases_of_peer(peer);
	const struct tnr_account *account = peer->account;

	if (peer->record.lease)
		return lease && lease->gpus & gpu &&
		       !peer->record.policy.only_watches;
	if (leases->leased & gpu || !account->settings)
		return false;
	/* A job that is here already may start more processes. */
	return account->gpus & gpu ||
	       (!leases->cordoned && tnr_leases_within_limit(account, 1));
}

bool tnr_leases_let_use(struct tnr_peer *peer, uint32_t minor)
{
	const uint32_t gpu = set_of(&peer->listener->leases, minor);

	tnr_leases_plan(peer->listener);
	if (!gpu || !may_use(peer, gpu)) {
		peer->account->refusals[TNR_REFUSED_GPU]++;
		return false;
	}
	tnr_leases_book_use(peer, minor);
	return true;
}
