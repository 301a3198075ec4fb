// SPDX-License-Identifier: MIT
/* The verbs of uapi/tnr_fleet.h. */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/io/local.h"

#include <errno.h>
#include <stdarg.h>

struct exchange {
	struct tnr_listener *listener;
	struct tnr_leases *leases;
	/* NULL for the operator. */
	struct tnr_peer *peer;
	/* These two are NULL if there is none of the name. */
	struct tnr_account *account;
	struct tnr_gpu_lease *lease;
	const struct tnr_fleet_request *request;
	struct tnr_fleet_answer answer;
};

/* Returns false. */
static bool __attribute__((format(printf, 3, 4)))
say(struct exchange *exchange, enum tnr_fleet_state state, const char *format,
    ...)
{
	va_list arguments;

	exchange->answer.state = state;
	va_start(arguments, format);
	vsnprintf(exchange->answer.why, sizeof(exchange->answer.why), format,
		  arguments);
	va_end(arguments);
	return false;
}

#define refuse(exchange, ...) say(exchange, TNR_FLEET_REFUSED, __VA_ARGS__)

static bool save(struct exchange *exchange, bool durably)
{
	return tnr_leases_save(exchange->listener, durably) ||
	       refuse(exchange,
		      "gpud cannot write %s: %s; see its state-folder",
		      exchange->leases->path, strerror(errno));
}

static bool refuse_for_limit(struct exchange *exchange,
			     enum tnr_fleet_state state)
{
	const struct tnr_account *account = exchange->account;

	return say(exchange, state, "client '%s' has %d, and max-gpus = %lu",
		   account->policy.name, __builtin_popcount(account->gpus),
		   account->settings->max_gpus);
}

static void explain_wait(struct exchange *exchange)
{
	const struct tnr_gpu_lease *lease = exchange->lease;
	const struct tnr_leases *leases = exchange->leases;
	const uint32_t all =
		tnr_leases_suitable(leases, lease->account, &lease->request);

	if (!tnr_leases_within_limit(lease->account, lease->request.count))
		refuse_for_limit(exchange, TNR_FLEET_WAITING);
	else
		say(exchange, TNR_FLEET_WAITING,
		    "%d of %d leased, %d shared, %u ahead in the queue",
		    __builtin_popcount(all & leases->leased),
		    __builtin_popcount(all),
		    __builtin_popcount(all & leases->used & ~leases->leased),
		    lease->ahead);
}

static void describe_lease(struct exchange *exchange)
{
	const struct tnr_gpu_lease *lease = exchange->lease;
	struct tnr_fleet_answer *answer = &exchange->answer;

	answer->state = lease->state;
	answer->processes =
		tnr_leases_count_processes(exchange->listener, lease);
	answer->idle_seconds = lease->account->settings->idle_release;
	answer->hold_seconds = exchange->listener->settings.hold_time;
	memcpy(answer->key, &lease->key, sizeof(answer->key));
	memcpy(answer->watch_key, &lease->watch_key, sizeof(answer->watch_key));
	if (lease->gpus)
		memcpy(answer->model,
		       exchange->leases->gpus[__builtin_ctz(lease->gpus)].name,
		       sizeof(answer->model));
	if (lease->state == TNR_FLEET_WAITING)
		explain_wait(exchange);
}

/* Whether this host could ever grant it. */
static bool is_possible(struct exchange *exchange)
{
	const struct tnr_fleet_request *request = exchange->request;
	const struct tnr_account *account = exchange->account;
	const uint64_t limit = account->settings->max_gpus;
	const uint32_t all =
		tnr_leases_allowed(exchange->leases, &account->policy);

	if (!request->count || request->count > TNR_MAX_GPUS)
		return refuse(exchange, "a lease has 1 to %d GPUs",
			      TNR_MAX_GPUS);
	if (limit && request->count > limit)
		return refuse(exchange, "client '%s' has max-gpus = %lu",
			      account->policy.name, limit);
	if (tnr_leases_suitable(exchange->leases, account, request))
		return true;
	return refuse(exchange,
		      "it has too few GPUs %s%s%s: this client may use %d%s%s",
		      *request->type ? "of type '" : "of one model",
		      request->type, *request->type ? "'" : "",
		      __builtin_popcount(all), all ? ", such as " : "",
		      all ? exchange->leases->gpus[__builtin_ctz(all)].name :
			    "");
}

static bool is_open(struct exchange *exchange)
{
	const char *obstacle = tnr_leases_obstacle(exchange->listener);
	const char *reason = exchange->leases->reason;

	return !obstacle || refuse(exchange, "%s%s%s", obstacle,
				   *reason ? ": " : "", reason);
}

static bool make_lease(struct exchange *exchange)
{
	const struct tnr_client_settings *client = exchange->account->settings;

	if (exchange->leases->count >= TNR_MAX_LEASES ||
	    exchange->account->leases >=
		    client->max_processes + client->max_host_connections)
		return refuse(exchange, "there are too many leases");
	exchange->lease = tnr_leases_add(exchange->leases, exchange->account);
	exchange->lease->request = *exchange->request;
	return true;
}

/* Has the asker hold the lease, which is made if need be. */
static bool hold(struct exchange *exchange)
{
	struct tnr_gpu_lease *lease = exchange->lease;
	const bool is_new = !lease;

	if (lease && lease->standing)
		return refuse(exchange, "that is a standing lease");
	if (lease && lease->state == TNR_FLEET_ENDING)
		return say(exchange, TNR_FLEET_ENDING, "the lease has ended");
	if (!lease || !lease->gpus) {
		if (!is_possible(exchange) || (!lease && !make_lease(exchange)))
			return false;
		lease = exchange->lease;
		lease->request = *exchange->request;
	}
	if (lease->holder == exchange->peer)
		return true;
	tnr_leases_hold(lease, exchange->peer);
	/* A full disk must not cost a job the lease that it has. */
	if (!is_new) {
		tnr_leases_save(exchange->listener, false);
		return true;
	}
	if (save(exchange, false))
		return true;
	tnr_leases_end(exchange->listener, lease, "");
	return false;
}

static void change_state(struct exchange *exchange, enum tnr_fleet_state state)
{
	tnr_leases_set_state(exchange->leases, exchange->lease, state);
	tnr_leases_save(exchange->listener, false);
}

static bool watch(struct exchange *exchange)
{
	if (!hold(exchange))
		return false;
	if (exchange->lease->state == TNR_FLEET_WAITING)
		change_state(exchange, TNR_FLEET_IDLE);
	return true;
}

static bool join_queue(struct exchange *exchange)
{
	const struct tnr_account *account = exchange->account;
	const struct tnr_gpu_lease *lease;
	unsigned int waiting = 0;

	TAILQ_FOREACH(lease, &exchange->leases->list, entry)
		waiting += lease->state == TNR_FLEET_WAITING;
	if (waiting >= TNR_MAX_WAITING)
		return refuse(exchange, "its queue is full");
	if (account->waiting >= account->settings->max_processes)
		return refuse(exchange,
			      "client '%s' has max-processes = %lu waiting",
			      account->policy.name,
			      account->settings->max_processes);
	change_state(exchange, TNR_FLEET_WAITING);
	return true;
}

static bool want(struct exchange *exchange)
{
	struct tnr_gpu_lease *lease;

	if (!hold(exchange))
		return false;
	lease = exchange->lease;
	if (lease->gpus)
		return true;
	if (!is_open(exchange) ||
	    (lease->state == TNR_FLEET_IDLE && !join_queue(exchange)))
		return false;
	tnr_leases_plan(exchange->listener);
	if (!lease->offer)
		return true;

	/* The next listener must know of it, or it would grant them again. */
	tnr_leases_set_state(exchange->leases, lease, TNR_FLEET_GRANTED);
	if (save(exchange, false))
		return true;
	tnr_leases_set_state(exchange->leases, lease, TNR_FLEET_IDLE);
	return false;
}

static bool give_back(struct exchange *exchange)
{
	if (!watch(exchange))
		return false;
	if (exchange->lease->gpus &&
	    TAILQ_EMPTY(&exchange->listener->adopting) &&
	    !tnr_leases_count_processes(exchange->listener, exchange->lease))
		change_state(exchange, TNR_FLEET_IDLE);
	return true;
}

static bool leave(struct exchange *exchange)
{
	struct tnr_gpu_lease *lease = exchange->lease;

	if (lease && !lease->standing) {
		lease->holder = NULL;
		lease->deadline = 0;
		/* Its last process may outlast this listener. */
		if (tnr_leases_count_processes(exchange->listener, lease))
			tnr_leases_save(exchange->listener, false);
		tnr_leases_tend(exchange->listener);
	}
	return false;
}

static bool are_free(struct exchange *exchange, uint32_t gpus)
{
	const struct tnr_leases *leases = exchange->leases;
	const struct tnr_gpu_lease *lease;

	if (!gpus ||
	    gpus & ~tnr_leases_allowed(leases, &exchange->account->policy))
		return refuse(exchange, "this client may not use that GPU");
	TAILQ_FOREACH(lease, &leases->list, entry)
		if (lease->gpus & gpus)
			return say(
				exchange,
				lease->state == TNR_FLEET_ENDING ?
					TNR_FLEET_ENDING :
					TNR_FLEET_REFUSED,
				"%s is leased to client '%s', as %s",
				leases->gpus[__builtin_ctz(lease->gpus & gpus)]
					.uuid,
				lease->account->policy.name,
				lease->request.name);
	if (gpus & leases->used)
		return refuse(
			exchange, "%s is in use by a process without a lease",
			leases->gpus[__builtin_ctz(gpus & leases->used)].uuid);
	if (!TAILQ_EMPTY(&exchange->listener->adopting))
		return say(exchange, TNR_FLEET_ENDING, "gpud is starting");
	return tnr_leases_within_limit(exchange->account,
				       __builtin_popcount(gpus)) ||
	       refuse_for_limit(exchange, TNR_FLEET_REFUSED);
}

static bool stand(struct exchange *exchange)
{
	const uint32_t gpus = exchange->request->gpus;
	struct tnr_gpu_lease *lease = exchange->lease;

	if (lease && lease->state == TNR_FLEET_ENDING)
		return say(exchange, TNR_FLEET_ENDING,
			   "a lease of that name is still ending");
	if (lease)
		return (lease->standing && lease->gpus == gpus) ||
		       refuse(exchange, "a lease of that name has other GPUs");
	if (!is_open(exchange) || !are_free(exchange, gpus) ||
	    !make_lease(exchange))
		return false;
	lease = exchange->lease;
	lease->standing = true;
	lease->offer = gpus;
	lease->request.count = __builtin_popcount(gpus);
	tnr_leases_set_state(exchange->leases, lease, TNR_FLEET_GRANTED);
	if (save(exchange, true))
		return true;
	tnr_leases_end(exchange->listener, lease, "");
	return false;
}

static bool end(struct exchange *exchange)
{
	struct tnr_gpu_lease *lease = exchange->lease;

	if (!lease || (exchange->peer && !lease->standing))
		return false;
	tnr_leases_end(exchange->listener, lease,
		       exchange->peer ? "the lease has ended" :
					"the operator has ended the lease");
	if (save(exchange, true))
		say(exchange, TNR_FLEET_ENDING, "its processes are ending");
	return false;
}

static bool end_session(struct exchange *exchange)
{
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &exchange->listener->working, entry) {
		if (peer->record.hello.service != TNR_SERVICE_GPU ||
		    (uint32_t)peer->record.pid != exchange->request->count)
			continue;
		tnr_worker_dismiss(peer, "the operator has ended this session");
		say(exchange, TNR_FLEET_ENDING, "it is ending");
	}
	return false;
}

static bool cordon(struct exchange *exchange)
{
	struct tnr_leases *leases = exchange->leases;

	leases->cordoned = exchange->request->verb == TNR_FLEET_CORDON;
	snprintf(leases->reason, sizeof(leases->reason), "%s",
		 leases->cordoned ? exchange->request->label : "");
	leases->stale = true;
	tnr_log("the operator has %scordoned this host",
		leases->cordoned ? "" : "un");
	save(exchange, true);
	return false;
}

enum askers {
	A_LEASE = 1,
	A_KEY = 2,
	A_DELEGATE = 4,
	THE_OPERATOR = 8,
};

static const struct {
	/* Returns whether the answer is to describe the lease. */
	bool (*serve)(struct exchange *exchange);
	enum askers askers;
	bool named;
} verbs[TNR_FLEET_VERBS] = {
	[TNR_FLEET_LIST] = { NULL, A_LEASE | A_KEY | THE_OPERATOR },
	[TNR_FLEET_WATCH] = { watch, A_KEY, true },
	[TNR_FLEET_WANT] = { want, A_KEY, true },
	[TNR_FLEET_RETURN] = { give_back, A_KEY, true },
	[TNR_FLEET_LEAVE] = { leave, A_KEY, true },
	[TNR_FLEET_STAND] = { stand, A_DELEGATE, true },
	[TNR_FLEET_END] = { end, A_DELEGATE | THE_OPERATOR, true },
	[TNR_FLEET_END_SESSION] = { end_session, THE_OPERATOR },
	[TNR_FLEET_CORDON] = { cordon, THE_OPERATOR },
	[TNR_FLEET_UNCORDON] = { cordon, THE_OPERATOR },
};

static enum askers classify(const struct tnr_peer *peer)
{
	if (!peer)
		return THE_OPERATOR;
	if (!peer->account->settings || peer->deadline != TNR_FOREVER ||
	    peer->record.hello.service != TNR_SERVICE_HOST)
		return 0;
	if (peer->record.lease)
		return A_LEASE;
	return peer->account->settings->delegate ? A_KEY | A_DELEGATE : A_KEY;
}

static bool is_allowed(struct exchange *exchange)
{
	const struct tnr_fleet_request *request = exchange->request;
	const enum askers asker = classify(exchange->peer);
	const char *name = request->name;

	if (request->verb >= TNR_FLEET_VERBS ||
	    request->flags & ~TNR_FLEET_EXACT_TYPE)
		return refuse(exchange, "gpud does not know that request");
	if (verbs[request->verb].named &&
	    (!*name || name[strspn(name, TNR_FLEET_NAME_CHARACTERS)]))
		return refuse(exchange, "that is no name for a lease");
	if (verbs[request->verb].askers & asker)
		return true;
	if (asker == A_LEASE)
		return refuse(
			exchange,
			"that takes a client's key, and this is a lease's");
	if (verbs[request->verb].askers & A_DELEGATE)
		return refuse(
			exchange,
			"that takes 'delegate = yes' in this key's [client] section");
	return refuse(exchange, "that is not allowed");
}

/* What is left can stand between quotes in the store. */
#define CLEAN(text) tnr_make_printable(text, sizeof(text), "\";")

void tnr_leases_serve(struct tnr_listener *listener, struct tnr_peer *peer,
		      struct tnr_fleet_request *request, int socket)
{
	struct exchange exchange = { listener, &listener->leases, peer,
				     .request = request };
	int listing = -1;

	/* Its worker is ending. A refusal would make a holder give its lease up. */
	if (!classify(peer))
		return;
	CLEAN(request->name);
	CLEAN(request->type);
	CLEAN(request->label);
	CLEAN(request->client);
	tnr_leases_tend(listener);
	exchange.account =
		peer ? peer->account :
		       tnr_account_find(&listener->accounts, request->client);
	exchange.lease = tnr_leases_find(exchange.leases, exchange.account,
					 request->name);

	if (is_allowed(&exchange)) {
		if (!verbs[request->verb].serve)
			listing = tnr_leases_list(listener, peer);
		else if (verbs[request->verb].serve(&exchange))
			describe_lease(&exchange);
	}
	if (peer && exchange.answer.state == TNR_FLEET_REFUSED)
		peer->account->refusals[TNR_REFUSED_LEASE]++;
	tnr_local_send(socket, &exchange.answer, sizeof(exchange.answer),
		       &listing, 1);
	explicit_bzero(&exchange.answer, sizeof(exchange.answer));
	tnr_local_close(&listing, 1);
}
