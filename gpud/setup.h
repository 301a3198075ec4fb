/* SPDX-License-Identifier: MIT */
/*
 * What the listener tells a worker on its control socket, and how a later
 * listener takes the worker over.
 */
#ifndef TNR_SETUP_H
#define TNR_SETUP_H

#include "gpud/broker.h"
#include "lib/link/key.h"

/*
 * Of all that passes between the two: this file, broker.h, policy.h, counters.h
 * and the listener's record. A listener adopts only workers of its own version,
 * so a change here costs running jobs their resuming, and needs an upgrade note.
 */
#define TNR_CONTROL_VERSION 2

/* How a connection is to be protected. */
struct tnr_protection {
	uint32_t keyed;
	/* Good for this connection only: a worker never sees the client's key. */
	struct tnr_key psk;
};

/* A worker's first message. Its second is the encoded machine. */
struct tnr_worker_setup {
	struct tnr_wire_welcome welcome;
	struct tnr_policy policy;
	/* For the log. */
	char name[160];
	uint32_t service;
	struct tnr_protection protection;
};

/* The descriptors that come with it. The host service has only the first. */
enum {
	TNR_SETUP_COUNTERS,
	/* A sealed file, in which the listener says whom the worker serves. */
	TNR_SETUP_RECORD,
	/* A listening socket. Each connection to it is a new control socket. */
	TNR_SETUP_DOOR,
	/* As in notes.h. It may be missing. */
	TNR_SETUP_NOTES,
	TNR_SETUP_FDS,
};

/*
 * A worker's first message on such a socket. It comes with the counters, the
 * record and, if there is one, the client's connection.
 */
struct tnr_worker_report {
	struct tnr_cost paid;
	/* By minor. */
	bool uses[TNR_NODE_LAST_GPU + 1];
	uint32_t client_count;
	uint32_t clients[TNR_MAX_CLIENTS];
};

#define TNR_REPORT_CONNECTION TNR_SETUP_DOOR

enum tnr_order_kind {
	/* Answer a BORROW of @file, on the descriptor. */
	TNR_ORDER_LEND = 1,
	/* The descriptor is the client's new connection, which is at @position. */
	TNR_ORDER_RESUME,
	TNR_ORDER_HOLD,
	/* The descriptor replaces the record. */
	TNR_ORDER_RECORD,
	/* Keep off the GPUs that @policy denies. */
	TNR_ORDER_NARROW,
	/* Tell the client the @reason, and end. */
	TNR_ORDER_DISMISS,
	/* Send TNR_FRAME_NEWS. */
	TNR_ORDER_NEWS,
	/* The descriptor is a flow for the client's connection. */
	TNR_ORDER_FLOW,
};

struct tnr_order {
	uint32_t kind, file;
	uint64_t position;
	struct tnr_protection protection;
	struct tnr_policy policy;
	char reason[80];
};

/* A worker's exit status if its first TLS handshake fails. */
#define TNR_EXIT_HANDSHAKE 3

#endif
