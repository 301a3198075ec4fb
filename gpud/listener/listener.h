/* SPDX-License-Identifier: MIT */
/*
 * The listener accepts connections, checks their greeting, and starts a worker
 * for each. It never opens the driver, and never waits for a peer. Workers outlive
 * it, and the next listener on the same address adopts them.
 */
#ifndef TNR_LISTENER_H
#define TNR_LISTENER_H

#include "gpud/listener/account.h"
#include "gpud/listener/leases/leases.h"
#include "gpud/setup.h"
#include "lib/io/loop.h"
#include "lib/base/map.h"
#include "lib/io/net.h"

#include <sys/queue.h>

#define TNR_REVOKED "this client's key has been revoked"
/* Longer than the companion of a stopped process stays quiet. */
#define TNR_NEW_KEY_TIME (8 * TNR_SECOND)

struct tnr_listener;

/* Whom a worker serves. It keeps this for the next listener, and cannot change it. */
struct tnr_record {
	struct tnr_hello hello;
	struct tnr_wire_welcome welcome;
	char address[TNR_ENDPOINT_SIZE];
	/* The account's when the worker started, less the GPUs taken away since. */
	struct tnr_policy policy;
	/* Tells the client's key, and does not give it away. */
	struct tnr_key key_mark;
	/* The id of the lease whose key that is, or 0. */
	uint64_t lease;
	pid_t pid;
	uint64_t pid_namespace;
	/* By the wall clock. */
	uint64_t started;
};

/* One connection from its accept, and then its worker until that has ended. */
struct tnr_peer {
	TAILQ_ENTRY(tnr_peer) entry;
	struct tnr_listener *listener;
	struct tnr_record record;
	/* A worker's latest connection, or -1. */
	int socket;
	/* Waits for the greeting, and later for the worker's messages. */
	struct tnr_op op;

	uint8_t challenge[TNR_NONCE_SIZE];
	/* By the key, and for a visit by the session's secret. */
	struct tnr_proof proofs[2];
	/* Bytes of the hello, and then of the proofs. */
	size_t received;
	/* For the greeting; and later, when the worker is to be killed. */
	uint64_t deadline;

	/* NULL until the peer has shown who it is. */
	struct tnr_account *account;
	int control;
	/* It is no child of ours, so only its control socket tells of its end. */
	bool adopted;
	/* Its key is gone, or its process seems to be. A visit by the deadline saves it. */
	bool revoked;
	struct tnr_holdings holdings;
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
	struct tnr_leases leases;
	struct tnr_metrics *metrics;
	int socket, signals;
	struct tnr_op accept, signal;
	/* That of @socket. */
	char address[TNR_ENDPOINT_SIZE];
	/* 0, or when the drain ends. Until then a successor may come. */
	uint64_t drain_end;
	struct tnr_op successor;
	/* The accounts have their settings. */
	bool started;
	/* It ends now: with the workers, or leaving them to the next listener. */
	bool stopping, leaving;

	/* Oldest first. */
	struct tnr_peers greeting, working, adopting;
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
		     const struct tnr_capacities *capacities,
		     const struct tnr_options *options,
		     const struct tnr_settings *settings);

/* Its worker has started, or has been adopted; and has ended. */
void tnr_listener_enrol(struct tnr_peer *peer);
void tnr_listener_bury(struct tnr_peer *peer, int status);

/* socket.c. The first returns the socket to listen on, or logs why not and -1. */
int tnr_socket_obtain(const char *text, bool loopback_only);
void tnr_socket_await_successor(struct tnr_listener *listener);

/* greeting.c: from the accept until a worker starts. */
void tnr_greeting_begin(struct tnr_listener *listener, int socket,
			const struct sockaddr_storage *address);
void tnr_greeting_expire(struct tnr_listener *listener);
void tnr_greeting_end_all(struct tnr_listener *listener);

/* spawn.c: completes @peer's record, and sets its control socket. */
int tnr_spawn_worker(struct tnr_peer *peer,
		     const struct tnr_protection *protection);
/* Returns 0 or a negative errno. @fd may be -1. */
int tnr_worker_order(const struct tnr_peer *peer, const struct tnr_order *order,
		     int fd);
void tnr_worker_dismiss(struct tnr_peer *peer, const char *reason);

/* record.c. The first returns a descriptor or -1. */
int tnr_record_write(const struct tnr_record *record);
bool tnr_record_read(struct tnr_record *record, int fd);
/* Has the worker keep the record as it is now. */
void tnr_record_update(const struct tnr_peer *peer);
void tnr_record_mark_key(const struct tnr_record *record,
			 const struct tnr_key *key, struct tnr_key *mark);

/* adoption.c. The first returns a new worker's door, or a negative errno. */
int tnr_adoption_open_door(const struct tnr_peer *peer);
/* Takes over an earlier listener's workers. Slow ones follow later. */
void tnr_adoption_run(struct tnr_listener *listener);

/* visit.c: the worker of a GPU session, or NULL. */
struct tnr_peer *tnr_peers_find(const struct tnr_peers *peers,
				uint64_t session);
/* Returns NULL once it has done as @visitor asks, or why it has not. */
const char *tnr_visit_serve(struct tnr_peer *visitor,
			    const struct tnr_transcript *transcript,
			    enum tnr_rebuff *rebuff);

/* reload.c: reads the settings again, and dismisses workers that they forbid. */
void tnr_reload(struct tnr_listener *listener);
void tnr_review(struct tnr_peer *peer);
/* The client's key that @peer has shown, or NULL. */
const struct tnr_key *tnr_review_find_key(const struct tnr_peer *peer);

/* metrics.c: @context is the listener. */
void tnr_listener_collect(FILE *out, void *context);
void tnr_usage_add(struct tnr_usage *usage, const struct tnr_peer *peer);
void tnr_usage_add_traffic(struct tnr_usage *usage, int socket);

/* registry.c: answers the worker's requests. */
void tnr_registry_serve(struct tnr_peer *peer);
void tnr_registry_book(struct tnr_peer *peer,
		       const struct tnr_worker_report *report);
void tnr_registry_forget(struct tnr_peer *peer);

#endif
