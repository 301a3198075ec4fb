// SPDX-License-Identifier: MIT
/* The life of a lease. */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

/* Even with no hold-time, a holder needs a moment to come back after a restart. */
#define LEAST_PATIENCE (10 * TNR_SECOND)
/* For one that has no GPU, and only its place in the queue to lose. */
#define IDLE_PATIENCE (30 * TNR_SECOND)

struct tnr_gpu_lease *tnr_leases_add(struct tnr_leases *leases,
				     struct tnr_account *account)
{
	struct tnr_gpu_lease *lease = tnr_zalloc(sizeof(*lease));

	tnr_random(&lease->id, sizeof(lease->id));
	lease->id |= 1;
	tnr_random(&lease->key, sizeof(lease->key));
	tnr_random(&lease->watch_key, sizeof(lease->watch_key));
	lease->account = account;
	lease->notes = -1;
	lease->state = TNR_FLEET_IDLE;
	lease->deadline = TNR_FOREVER;
	TAILQ_INSERT_TAIL(&leases->list, lease, entry);
	leases->count++;
	account->leases++;
	return lease;
}

static void forget(struct tnr_leases *leases, struct tnr_gpu_lease *lease)
{
	TAILQ_REMOVE(&leases->list, lease, entry);
	leases->count--;
	leases->stale = true;
	lease->account->leases--;
	tnr_local_close(&lease->notes, 1);
	explicit_bzero(lease, sizeof(*lease));
	free(lease);
}

struct tnr_gpu_lease *tnr_leases_find(const struct tnr_leases *leases,
				      const struct tnr_account *account,
				      const char *name)
{
	struct tnr_gpu_lease *lease;

	TAILQ_FOREACH(lease, &leases->list, entry)
		if (lease->account == account &&
		    !strcmp(lease->request.name, name))
			break;
	return lease;
}

struct tnr_gpu_lease *tnr_leases_of_peer(const struct tnr_peer *peer)
{
	struct tnr_gpu_lease *lease;

	TAILQ_FOREACH(lease, &peer->listener->leases.list, entry)
		if (lease->id == peer->record.lease)
			break;
	return lease;
}

void tnr_leases_set_state(struct tnr_leases *leases,
			  struct tnr_gpu_lease *lease,
			  enum tnr_fleet_state state)
{
	lease->state = state;
	lease->since = time(NULL);
	lease->gpus = state == TNR_FLEET_GRANTED ? lease->offer : 0;
	lease->offer = 0;
	TAILQ_REMOVE(&leases->list, lease, entry);
	TAILQ_INSERT_TAIL(&leases->list, lease, entry);
	leases->stale = true;
}

static void mark_key(const struct tnr_key *key, struct tnr_key *mark)
{
	tnr_key_derive_psk(key, &(struct tnr_transcript){ 0 }, mark);
}

void tnr_leases_hold(struct tnr_gpu_lease *lease, struct tnr_peer *holder)
{
	const struct tnr_key *key = tnr_review_find_key(holder);

	if (key)
		mark_key(key, &lease->key_mark);
	lease->holder = holder;
	lease->deadline = TNR_FOREVER;
	lease->revoked = false;
	holder->listener->leases.stale = true;
}

static void await_holder(const struct tnr_listener *listener,
			 struct tnr_gpu_lease *lease)
{
	const uint64_t patience =
		lease->gpus ? tnr_max(listener->settings.hold_time * TNR_SECOND,
				      LEAST_PATIENCE) :
			      IDLE_PATIENCE;

	lease->holder = NULL;
	lease->absent_since = tnr_now();
	lease->deadline = tnr_min(lease->deadline, tnr_now() + patience);
}

void tnr_leases_note_end(struct tnr_peer *peer)
{
	struct tnr_leases *leases = &peer->listener->leases;
	struct tnr_gpu_lease *lease;

	TAILQ_FOREACH(lease, &leases->list, entry)
		if (lease->holder == peer)
			await_holder(peer->listener, lease);
	leases->stale = true;
}

unsigned int tnr_leases_count_processes(const struct tnr_listener *listener,
					const struct tnr_gpu_lease *lease)
{
	const struct tnr_peer *peer;
	unsigned int count = 0;

	TAILQ_FOREACH(peer, &listener->working, entry)
		count += peer->record.lease == lease->id &&
			 peer->record.hello.service == TNR_SERVICE_GPU &&
			 !peer->record.policy.only_watches;
	return count;
}

void tnr_leases_end(struct tnr_listener *listener, struct tnr_gpu_lease *lease,
		    const char *reason)
{
	struct tnr_peer *peer;

	if (lease->state == TNR_FLEET_ENDING)
		return;
	TAILQ_FOREACH(peer, &listener->working, entry)
		if (peer->record.lease == lease->id)
			tnr_worker_dismiss(peer, reason);
	if (lease->holder)
		tnr_worker_order(lease->holder,
				 &(struct tnr_order){ .kind = TNR_ORDER_NEWS },
				 -1);
	lease->state = TNR_FLEET_ENDING;
	lease->holder = NULL;
	lease->deadline = 0;
	listener->leases.stale = true;
}

static bool has_key(const struct tnr_gpu_lease *lease)
{
	const struct tnr_client_settings *client = lease->account->settings;
	struct tnr_key mark;

	for (size_t i = 0; i < client->key_files.count; i++) {
		mark_key(&client->keys[i], &mark);
		if (tnr_key_equal(&mark, &lease->key_mark))
			return true;
	}
	return !client->key_files.count;
}

static void review(struct tnr_listener *listener, struct tnr_gpu_lease *lease)
{
	const struct tnr_account *account = lease->account;

	if (!account->settings ||
	    (lease->standing && !account->settings->delegate)) {
		tnr_leases_end(listener, lease, TNR_REVOKED);
	} else if (lease->gpus &
		   ~tnr_leases_allowed(&listener->leases, &account->policy)) {
		tnr_leases_end(
			listener, lease,
			"a GPU of the lease has been taken from this client");
	} else if (!lease->standing && !has_key(lease)) {
		lease->revoked = true;
		lease->deadline =
			tnr_min(lease->deadline, tnr_now() + TNR_NEW_KEY_TIME);
	}
}

void tnr_leases_review(struct tnr_listener *listener)
{
	struct tnr_gpu_lease *lease;

	TAILQ_FOREACH(lease, &listener->leases.list, entry)
		review(listener, lease);
	if (listener->leases.count)
		tnr_leases_save(listener, true);
	listener->leases.stale = true;
}

static bool is_watched(const struct tnr_listener *listener,
		       const struct tnr_gpu_lease *lease)
{
	const struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &listener->working, entry)
		if (peer->record.lease == lease->id &&
		    peer->record.hello.service == TNR_SERVICE_GPU)
			break;
	return peer;
}

/* Returns whether it is gone. A worker that has yet to report may be one of its own. */
static bool expire(struct tnr_listener *listener, struct tnr_gpu_lease *lease)
{
	if (lease->revoked)
		tnr_leases_end(listener, lease, TNR_REVOKED);
	if (tnr_leases_count_processes(listener, lease) ||
	    !TAILQ_EMPTY(&listener->adopting))
		return false;
	if (lease->state != TNR_FLEET_ENDING && is_watched(listener, lease)) {
		if (lease->state != TNR_FLEET_IDLE) {
			tnr_leases_set_state(&listener->leases, lease,
					     TNR_FLEET_IDLE);
			tnr_leases_save(listener, false);
		}
		return false;
	}
	tnr_leases_end(listener, lease, "the lease has ended");
	forget(&listener->leases, lease);
	return true;
}

bool tnr_leases_tend(struct tnr_listener *listener)
{
	struct tnr_leases *leases = &listener->leases;
	struct tnr_gpu_lease *lease, *next;
	const uint64_t now = tnr_now();
	bool timed = false, fewer = false;

	for (lease = TAILQ_FIRST(&leases->list); lease; lease = next) {
		next = TAILQ_NEXT(lease, entry);
		timed |= lease->deadline != TNR_FOREVER;
		leases->stale |= lease->state == TNR_FLEET_WAITING &&
				 !lease->holder;
		if (lease->deadline <= now)
			fewer |= expire(listener, lease);
	}
	if (fewer) {
		tnr_leases_save(listener, false);
		tnr_accounts_sweep(&listener->accounts);
	}
	tnr_leases_plan(listener);
	return timed;
}

bool tnr_leases_start(struct tnr_listener *listener)
{
	const struct tnr_machine *machine = listener->accounts.machine;
	struct tnr_leases *leases = &listener->leases;
	struct tnr_gpu_lease *lease;

	TAILQ_INIT(&leases->list);
	leases->gpu_count = machine->gpu_count;
	tnr_gpus_describe(machine, leases->gpus);
	if (!tnr_leases_load(listener))
		return false;
	TAILQ_FOREACH(lease, &leases->list, entry)
		if (!lease->standing)
			await_holder(listener, lease);
	if (leases->cordoned)
		tnr_log("this host is cordoned; 'tnr-vgpu host uncordon' ends that");
	return true;
}

void tnr_leases_stop(struct tnr_listener *listener)
{
	struct tnr_leases *leases = &listener->leases;

	while (!TAILQ_EMPTY(&leases->list))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE. */
		forget(leases, TAILQ_FIRST(&leases->list));
	free(leases->path);
}
