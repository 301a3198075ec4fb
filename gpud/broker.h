/* SPDX-License-Identifier: MIT */
/*
 * What workers need from each other goes through the listener, over each one's
 * control socket. A request carries a socket of its own for the answer, so any
 * thread may ask at any time. If that closes unanswered, somebody has died, and
 * asking again may help. Every answer is limited to the workers of the asker's key.
 */
#ifndef TNR_BROKER_H
#define TNR_BROKER_H

#include "gpud/policy.h"
#include "lib/abi/cost.h"
#include "uapi/tnr_fleet.h"
#include "uapi/tnr_wire.h"

#define TNR_MAX_WORKERS 512
/* RM root clients, for each worker. */
#define TNR_MAX_CLIENTS 1024

enum tnr_broker_kind {
	/* The file's worker answers with its node and the fd. One byte says no. */
	TNR_BROKER_BORROW = 1,
	/* Answered by a tnr_pid_pair for each process that the asker may see. */
	TNR_BROKER_PIDS,
	/* RM root clients. Each is answered by one byte, true or false. */
	TNR_BROKER_OWN,
	TNR_BROKER_DISOWN,
	TNR_BROKER_MAY_USE,
	/* Memory that counts against the key's limits. Answered likewise. */
	TNR_BROKER_PAY,
	TNR_BROKER_REFUND,
	/* Answered by the tnr_cost of all such memory. */
	TNR_BROKER_HELD,
	/* Before the first memory or channel on a GPU. Answered by one byte. */
	TNR_BROKER_USE,
	/* Answered by a tnr_fleet_answer, and perhaps a file with the listing. */
	TNR_BROKER_FLEET,
};

/* What the listener has booked to one worker. */
struct tnr_holdings {
	unsigned int clients;
	struct tnr_cost memory;
	/* A set, as in uapi/tnr_fleet.h. */
	uint32_t gpus;
};

struct tnr_broker_request {
	uint32_t kind;
	uint32_t client;
	struct tnr_wire_ticket ticket;
	struct tnr_cost cost;
	uint32_t minor;
	struct tnr_fleet_request fleet;
};

struct tnr_pid_pair {
	uint32_t worker, application;
};

#endif
