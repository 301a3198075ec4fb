/* SPDX-License-Identifier: MIT */
/*
 * What workers need from each other goes through the listener, over each one's
 * control socket. A request carries a socket of its own for the answer, so any
 * thread may ask at any time, and a peer that dies answers by closing it.
 * Every answer is limited to the workers of the asker's key.
 */
#ifndef TNR_BROKER_H
#define TNR_BROKER_H

#include "gpud/policy.h"
#include "uapi/tnr_wire.h"

#include <stddef.h>
#include <sys/types.h>

#define TNR_MAX_WORKERS 512
/* RM root clients, for each worker. */
#define TNR_MAX_CLIENTS 1024

enum tnr_broker_kind {
	/* The listener passes it on to the file's worker, which sends the fd. */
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
};

struct tnr_cost {
	uint64_t gpu_bytes, pinned_bytes;
};

static inline bool tnr_cost_is_zero(const struct tnr_cost *cost)
{
	return !cost->gpu_bytes && !cost->pinned_bytes;
}

/* What the listener has booked to one worker. */
struct tnr_holdings {
	unsigned int clients;
	struct tnr_cost memory;
};

struct tnr_broker_request {
	uint32_t kind;
	uint32_t client;
	struct tnr_wire_ticket ticket;
	struct tnr_cost cost;
};

struct tnr_pid_pair {
	uint32_t worker, application;
};

/* Sends one message without waiting, with @fd unless that is negative. */
int tnr_broker_send(int socket, const void *data, size_t size, int fd);
/* Returns the size, 0 at the end, or a negative errno. *@fd may become -1. */
ssize_t tnr_broker_receive(int socket, void *data, size_t size, int *fd,
			   int flags);
/* Asks, and waits for the answer. Returns as tnr_broker_receive() does. */
ssize_t tnr_broker_ask(int control, const struct tnr_broker_request *request,
		       void *answer, size_t size, int *fd);
/* For the requests that one byte answers. No answer means no. */
bool tnr_broker_agrees(int control, const struct tnr_broker_request *request);

#endif
