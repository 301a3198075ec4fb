// SPDX-License-Identifier: MIT
/*
 * SIGHUP. New limits bind the processes that start afterwards. A running one
 * is ended only if it has something that its client may have no more.
 */
#include "gpud/listener/listener.h"
#include "lib/base/log.h"
#include "lib/io/notify.h"

static bool denies_more(const struct tnr_policy *a, const struct tnr_policy *b)
{
	for (uint32_t i = 0; i < a->denied_count; i++)
		if (!tnr_policy_denies(b, a->denied_minors[i]))
			return true;
	return false;
}

const struct tnr_key *tnr_review_find_key(const struct tnr_peer *peer)
{
	const struct tnr_client_settings *client = peer->account->settings;
	struct tnr_key mark;

	for (size_t i = 0; i < client->key_files.count; i++) {
		tnr_record_mark_key(&peer->record, &client->keys[i], &mark);
		if (tnr_key_equal(&mark, &peer->record.key_mark))
			return &client->keys[i];
	}
	return NULL;
}

static bool has_key(const struct tnr_peer *peer)
{
	return peer->record.lease ||
	       !peer->account->settings->key_files.count ||
	       tnr_review_find_key(peer);
}

/* Returns NULL for a worker that may go on. */
static const char *judge(const struct tnr_peer *peer)
{
	const struct tnr_record *record = &peer->record;
	const struct tnr_policy *old = &record->policy;
	const struct tnr_policy *new = &peer->account->policy;
	const bool host = record->hello.service == TNR_SERVICE_HOST;

	if (!peer->account->settings &&
	    !(record->hello.flags & TNR_HELLO_KEYED))
		return "only clients with a key are served now";
	if (!peer->account->settings || (host && !has_key(peer)))
		return TNR_REVOKED;
	if (record->lease && !tnr_leases_of_peer(peer))
		return "the lease has ended";
	if (new->uid != old->uid)
		return "this client's user has been changed";
	if (!host && old->profiling && !new->profiling)
		return "this client's profiling has been turned off";
	/* A forwarder learns of other GPUs only when it connects again. */
	if (host && (denies_more(new, old) ||
		     (!record->lease && denies_more(old, new))))
		return "this client's GPUs have been changed";
	return NULL;
}

/* Only the worker knows whether it uses one of them. */
static void narrow(struct tnr_peer *peer)
{
	const struct tnr_policy *new = &peer->account->policy;
	struct tnr_policy *old = &peer->record.policy;
	struct tnr_order order = { .kind = TNR_ORDER_NARROW };

	for (uint32_t i = 0; i < new->denied_count; i++)
		if (!tnr_policy_denies(old, new->denied_minors[i]) &&
		    old->denied_count < TNR_MAX_GPUS)
			old->denied_minors[old->denied_count++] =
				new->denied_minors[i];
	order.policy = *old;
	if (tnr_worker_order(peer, &order, -1))
		tnr_worker_dismiss(peer,
				   "this client's GPUs have been changed");
	tnr_record_update(peer);
}

void tnr_review(struct tnr_peer *peer)
{
	const char *reason = judge(peer);

	if (reason) {
		tnr_worker_dismiss(peer, reason);
		return;
	}
	if (denies_more(&peer->account->policy, &peer->record.policy))
		narrow(peer);
	/* The client then comes back, with the key that its file has by now. */
	if (peer->deadline == TNR_FOREVER && !has_key(peer)) {
		if (!peer->record.welcome.hold_seconds) {
			tnr_worker_dismiss(peer, TNR_REVOKED);
			return;
		}
		shutdown(peer->socket, SHUT_RDWR);
		peer->revoked = true;
		peer->deadline = tnr_now() + TNR_NEW_KEY_TIME;
	}
}

/* The sockets and the store stay as they are, so the settings must go on describing them. */
static void keep_address(const char *name, char **old, char **new)
{
	char *unused = *new;

	if (strcmp(*old ?: "", *new ?: ""))
		tnr_log("the change of %s needs a restart", name);
	*new = *old;
	*old = unused;
}

static void replace_settings(struct tnr_listener *listener,
			     struct tnr_settings *new)
{
	struct tnr_settings old = listener->settings;
	size_t count = tnr_settings_count_keys(new);
	struct tnr_peer *peer;

	keep_address("listen", &old.listen, &new->listen);
	keep_address("metrics", &old.metrics, &new->metrics);
	keep_address("state-folder", &old.state_folder, &new->state_folder);
	listener->settings = *new;
	tnr_accounts_apply(&listener->accounts, &listener->settings);
	tnr_settings_free(&old);
	tnr_leases_review(listener);
	TAILQ_FOREACH(peer, &listener->working, entry)
		tnr_review(peer);

	tnr_log("reloaded: %zu key%s%s", count, count == 1 ? "" : "s",
		listener->accounts.keyed && !count ? ", so nobody is served" :
						     "");
}

void tnr_reload(struct tnr_listener *listener)
{
	bool draining = listener->drain_end;
	struct tnr_settings settings;

	if (!draining)
		tnr_notify("RELOADING=1\nMONOTONIC_USEC=%llu",
			   tnr_now() / TNR_US);
	if (tnr_settings_read(&settings, &listener->options))
		tnr_log("not reloaded: the old settings and keys stay in force");
	else
		replace_settings(listener, &settings);
	if (!draining)
		tnr_notify("READY=1");
}
