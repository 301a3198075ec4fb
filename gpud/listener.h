/* SPDX-License-Identifier: MIT */
/*
 * The listener accepts connections, checks their greeting, and starts a worker
 * for each. It never opens the driver, and never waits for a peer.
 */
#ifndef TNR_LISTENER_H
#define TNR_LISTENER_H

#include "gpud/broker.h"
#include "lib/buffer.h"
#include "lib/loop.h"
#include "lib/map.h"
#include "lib/net.h"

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
	size_t hello_size;
	uint64_t deadline;
	struct tnr_policy policy;

	pid_t pid;
	int control;
	uint8_t cookie[16];
};

TAILQ_HEAD(tnr_peers, tnr_peer);

struct tnr_listener {
	struct tnr_loop *loop;
	struct tnr_buffer machine;
	int socket, signals;
	struct tnr_op accept, signal;
	bool stopping;

	/* Oldest first. */
	struct tnr_peers greeting, working;
	unsigned int greeting_count, working_count;
	/* RM root client handle -> the peer whose worker made it. */
	struct tnr_map clients;
};

struct tnr_machine;

/* Serves until SIGTERM or SIGINT. Returns an exit status. */
int tnr_listener_run(int socket, const struct tnr_machine *machine);

/* spawn.c: sets @peer's pid and control socket. */
int tnr_spawn_worker(struct tnr_peer *peer, uint32_t version);

/* registry.c: answers the worker's requests. */
void tnr_registry_serve(struct tnr_peer *peer);
void tnr_registry_forget(struct tnr_peer *peer);

#endif
