/* SPDX-License-Identifier: MIT */
/*
 * The listener accepts connections, checks their greeting, and starts a worker
 * for each. It never opens the driver, and never waits for a peer.
 */
#ifndef TNR_LISTENER_H
#define TNR_LISTENER_H

#include "gpud/listener/account.h"
#include "gpud/broker.h"
#include "lib/io/loop.h"
#include "lib/base/map.h"
#include "lib/io/net.h"

#include <sys/queue.h>

struct tnr_listener;

/* One connection, from its accept until its worker has been reaped. */
struct tnr_peer {
	TAILQ_ENTRY(tnr_peer) entry;
	struct tnr_listener *listener;
	int socket;
	char address[TNR_ENDPOINT_SIZE];
	/* Waits for the greeting, and later for the worker's requests. */
	struct tnr_op op;

	struct tnr_hello hello;
	uint8_t challenge[TNR_NONCE_SIZE];
	struct tnr_proof proof;
	/* Bytes of the hello, and then of the proof. */
	size_t received;
	/* For the greeting; and later, for a dismissed worker to end by itself. */
	uint64_t deadline;

	/* NULL until the peer has shown who it is. */
	struct tnr_account *account;
	/* The account's, as they were when the worker started. */
	struct tnr_policy policy;
	struct tnr_key key;

	pid_t pid;
	int control;
	uint8_t cookie[16];
	struct tnr_holdings holdings;
	/* NULL while metrics are off. */
	struct tnr_counters *counters;
};

TAILQ_HEAD(tnr_peers, tnr_peer);

/* Keeps a flood of one kind of connection out of the log. */
struct tnr_log_limit {
	uint64_t period_end;
	unsigned int lines;
};

struct tnr_listener {
	struct tnr_loop *loop;
	struct tnr_options options;
	struct tnr_settings settings;
	struct tnr_accounts accounts;
	struct tnr_metrics *metrics;
	/* @socket is negative from the start of a drain, which ends at @drain_end. */
	uint64_t drain_end;
	int socket, signals;
	struct tnr_op accept, signal;
	bool stopping;

	/* Oldest first. */
	struct tnr_peers greeting, working;
	unsigned int greeting_count, working_count;
	/* Of connections that have no account. */
	uint64_t rebuffs[TNR_REBUFFS];
	struct tnr_log_limit log_limits[TNR_REBUFFS];
	/* RM root client handle -> the peer whose worker made it. */
	struct tnr_map clients;
};

/*
 * Takes @socket and @settings over, and serves until a signal ends it. Returns
 * an exit status.
 */
int tnr_listener_run(int socket, const struct tnr_machine *machine,
		     const struct tnr_options *options,
		     const struct tnr_settings *settings);

/* greeting.c: from the accept until a worker starts. */
void tnr_greeting_begin(struct tnr_listener *listener, int socket,
			const struct sockaddr_storage *address);
void tnr_greeting_expire(struct tnr_listener *listener);
void tnr_greeting_end_all(struct tnr_listener *listener);

/* spawn.c: sets @peer's pid and control socket. @psk is NULL for plain TCP. */
int tnr_spawn_worker(struct tnr_peer *peer, const struct tnr_key *psk);

/* reload.c: reads the settings again, and dismisses workers that they forbid. */
void tnr_reload(struct tnr_listener *listener);

/* metrics.c: @context is the listener. */
void tnr_listener_collect(FILE *out, void *context);
void tnr_usage_add(struct tnr_usage *usage, const struct tnr_peer *peer);

/* registry.c: answers the worker's requests. */
void tnr_registry_serve(struct tnr_peer *peer);
void tnr_registry_forget(struct tnr_peer *peer);

#endif
