// SPDX-License-Identifier: MIT
/*
 * First come, first served: nobody gets a GPU that someone ahead could use, so a
 * request for many is not starved by requests for one. Passed over are only those
 * that no job's end would help: the absent, those at their key's limit, and those
 * for whom standing leases leave too few.
 */
#include "gpud/listener/listener.h"

#include <ctype.h>

/* For so long, GPUs are kept for one whose connection has broken. */
#define TURN_TIME (3 * TNR_SECOND)

uint32_t tnr_leases_allowed(const struct tnr_leases *leases,
			    const struct tnr_policy *policy)
{
	uint32_t set = 0;

	for (unsigned int i = 0; i < leases->gpu_count; i++)
		if (!tnr_policy_denies(policy, leases->gpus[i].minor))
			set |= 1U << i;
	return set;
}

/* By whole words, so that an A10 is no A100. */
static bool is_of_type(const char *model,
		       const struct tnr_fleet_request *request)
{
	const size_t length = strlen(request->type);

	if (request->flags & TNR_FLEET_EXACT_TYPE)
		return !strcmp(model, request->type);
	for (const char *at = model;
	     length && (at = strcasestr(at, request->type)); at++)
		if ((at == model || !isalnum((unsigned char)at[-1])) &&
		    !isalnum((unsigned char)at[length]))
			return true;
	return !length;
}

/* Those of @among whose model has at least @count there. */
static uint32_t plentiful(const struct tnr_leases *leases, uint32_t among,
			  uint32_t count, uint32_t *last_model)
{
	uint32_t set = 0;

	while (among) {
		const char *model = leases->gpus[__builtin_ctz(among)].name;
		uint32_t alike = 0;

		tnr_for_each_gpu(i, among)
			if (!strcmp(leases->gpus[i].name, model))
				alike |= 1U << i;
		among &= ~alike;
		if ((uint32_t)__builtin_popcount(alike) < count)
			continue;
		set |= alike;
		if (last_model)
			*last_model = alike;
	}
	return set;
}

uint32_t tnr_leases_suitable(const struct tnr_leases *leases,
			     const struct tnr_account *account,
			     const struct tnr_fleet_request *request)
{
	uint32_t set = 0;

	tnr_for_each_gpu(i, tnr_leases_allowed(leases, &account->policy))
		if (is_of_type(leases->gpus[i].name, request))
			set |= 1U << i;
	return plentiful(leases, set, request->count, NULL);
}

/* The last ones, since a process without a lease most likely wants the first. */
uint32_t tnr_leases_pick(const struct tnr_leases *leases, uint32_t among,
			 uint32_t count)
{
	uint32_t set = 0;

	plentiful(leases, among, count, &set);
	while ((uint32_t)__builtin_popcount(set) > count)
		set &= set - 1;
	return set;
}

bool tnr_leases_within_limit(const struct tnr_account *account, uint32_t more)
{
	const uint64_t limit = account->settings->max_gpus;

	return !limit || __builtin_popcount(account->gpus) + more <= limit;
}

const char *tnr_leases_obstacle(const struct tnr_listener *listener)
{
	if (listener->drain_end || listener->stopping || listener->leaving)
		return TNR_FLEET_DRAINING;
	if (listener->leases.cordoned)
		return "the host is cordoned";
	return NULL;
}

static void count_holdings(struct tnr_listener *listener)
{
	struct tnr_leases *leases = &listener->leases;
	const uint64_t now = tnr_now();
	const struct tnr_gpu_lease *lease;
	struct tnr_account *account;
	const struct tnr_peer *peer;

	TAILQ_FOREACH(account, &listener->accounts.list, entry) {
		account->gpu_time += __builtin_popcount(account->gpus) *
				     ((now - leases->planned_at) / TNR_US);
		account->gpus = account->promised = 0;
		account->waiting = account->holders = 0;
	}
	leases->planned_at = now;
	leases->leased = leases->standing = leases->used = 0;
	TAILQ_FOREACH(lease, &leases->list, entry) {
		lease->account->gpus |= lease->gpus;
		lease->account->waiting += lease->state == TNR_FLEET_WAITING;
		lease->account->holders += lease->holder &&
					   lease->state != TNR_FLEET_IDLE;
		leases->leased |= lease->gpus;
		leases->standing |= lease->standing ? lease->gpus : 0;
	}
	TAILQ_FOREACH(peer, &listener->working, entry) {
		peer->account->gpus |= peer->holdings.gpus;
		leases->used |= peer->holdings.gpus;
	}
}

/* Takes what it gets out of *@free, and what it waits for too. */
static void plan_one(const struct tnr_leases *leases,
		     struct tnr_gpu_lease *lease, uint32_t *free,
		     uint32_t waiters[TNR_MAX_GPUS])
{
	struct tnr_account *account = lease->account;
	const uint32_t count = lease->request.count;
	uint32_t wanted;

	if ((!lease->holder &&
	     leases->planned_at > lease->absent_since + TURN_TIME) ||
	    !account->settings ||
	    !tnr_leases_within_limit(account, account->promised + count))
		return;
	wanted = tnr_leases_suitable(leases, account, &lease->request);
	wanted = plentiful(leases, wanted & ~leases->standing, count, NULL);
	lease->offer = tnr_leases_pick(leases, wanted & *free, count);
	*free &= ~(lease->offer ?: wanted);
	if (lease->offer) {
		account->promised += count;
		return;
	}
	tnr_for_each_gpu(i, wanted)
		lease->ahead = tnr_max(lease->ahead, waiters[i]++);
}

void tnr_leases_plan(struct tnr_listener *listener)
{
	static const struct tnr_order news = { .kind = TNR_ORDER_NEWS };
	struct tnr_leases *leases = &listener->leases;
	uint32_t free, waiters[TNR_MAX_GPUS] = { 0 };
	struct tnr_gpu_lease *lease;

	if (!leases->stale)
		return;
	leases->stale = false;
	count_holdings(listener);
	free = ~(leases->leased | leases->used);
	/* A worker that has yet to report may be using any. */
	if (tnr_leases_obstacle(listener) || !TAILQ_EMPTY(&listener->adopting))
		free = 0;

	TAILQ_FOREACH(lease, &leases->list, entry) {
		const uint32_t before = lease->offer;

		lease->offer = lease->ahead = 0;
		if (lease->state == TNR_FLEET_WAITING)
			plan_one(leases, lease, &free, waiters);
		if (lease->offer && !before && lease->holder)
			tnr_worker_order(lease->holder, &news, -1);
	}
}
