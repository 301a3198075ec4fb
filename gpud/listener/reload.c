// SPDX-License-Identifier: MIT
/*
 * SIGHUP. New limits bind the processes that start afterwards. A running one
 * is ended only if it has something that its client may have no more.
 */
#include "gpud/listener/listener.h"
#include "gpud/setup.h"
#include "lib/base/log.h"
#include "lib/io/notify.h"

/* For a worker to say why. It is killed if it takes longer. */
#define DISMISSAL_TIME (2 * TNR_SECOND)

static bool denies_more(const struct tnr_policy *a, const struct tnr_policy *b)
{
	for (uint32_t i = 0; i < a->denied_count; i++)
		if (!tnr_policy_denies(b, a->denied_minors[i]))
			return true;
	return false;
}

/* Returns 0 for a worker that may go on. */
static enum tnr_dismissal judge(const struct tnr_peer *peer)
{
	const struct tnr_client_settings *client = peer->account->settings;
	const struct tnr_policy *old = &peer->policy;
	const struct tnr_policy *new = &peer->account->policy;

	if (!client && !(peer->hello.flags & TNR_HELLO_KEYED))
		return TNR_DISMISS_NEEDS_KEY;
	if (!client || !tnr_key_equal(&client->key, &peer->key))
		return TNR_DISMISS_REVOKED;
	if (new->uid != old->uid || denies_more(new, old))
		return TNR_DISMISS_CHANGED;
	/* A forwarder learns of a new GPU only when it connects again. */
	if (peer->hello.service == TNR_SERVICE_HOST && denies_more(old, new))
		return TNR_DISMISS_CHANGED;
	return 0;
}

static void dismiss_forbidden(struct tnr_listener *listener)
{
	struct tnr_peer *peer;

	TAILQ_FOREACH(peer, &listener->working, entry) {
		union sigval reason = { .sival_int = judge(peer) };

		if (!reason.sival_int || peer->deadline != TNR_FOREVER)
			continue;
		sigqueue(peer->pid, TNR_DISMISS_SIGNAL, reason);
		peer->deadline = tnr_now() + DISMISSAL_TIME;
	}
}

/* The sockets stay as they are, so the settings must go on describing them. */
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
	size_t count = new->clients.count;

	keep_address("listen", &old.listen, &new->listen);
	keep_address("metrics", &old.metrics, &new->metrics);
	listener->settings = *new;
	tnr_accounts_apply(&listener->accounts, &listener->settings);
	tnr_settings_free(&old);
	dismiss_forbidden(listener);

	tnr_log("reloaded: %zu key%s%s", count, count == 1 ? "" : "s",
		listener->accounts.keyed && !count ? ", so nobody is served" :
						     "");
}

void tnr_reload(struct tnr_listener *listener)
{
	bool draining = listener->socket < 0;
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
