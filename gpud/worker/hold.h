/* SPDX-License-Identifier: MIT */
/* A worker outlasts its connection, and waits for the client to bring another. */
#ifndef TNR_HOLD_H
#define TNR_HOLD_H

#include "gpud/setup.h"
#include "lib/link/link.h"

struct tnr_worker;

/* Starts zeroed, but for @time. */
struct tnr_hold {
	uint64_t time;
	/* While the link is unplugged: when the wait ends. */
	uint64_t until;
	/* A connection that the listener has passed on. */
	bool offered;
	int socket;
	uint64_t position;
	struct tnr_protection protection;
};

/* Takes @socket over. */
void tnr_hold_offer(struct tnr_hold *hold, const struct tnr_order *order,
		    int socket);
/* The same, for a flow. */
void tnr_hold_add_flow(struct tnr_link *link, const struct tnr_order *order,
		       int socket);
/* The client lives, though it is silent. */
void tnr_hold_extend(struct tnr_worker *worker);
/* Between two turns of the loop. Returns whether the session goes on. */
bool tnr_hold_tend(struct tnr_worker *worker);

/* Takes @tls over. Returns whether the client has proved its key. */
bool tnr_hold_start_tls(struct tnr_link *link, struct tnr_tls *tls);

#endif
