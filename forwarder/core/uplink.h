/* SPDX-License-Identifier: MIT */
/* Keeps a session's link connected to its worker, through any number of outages. */
#ifndef TNR_CORE_UPLINK_H
#define TNR_CORE_UPLINK_H

#include "forwarder/core/connection.h"
#include "lib/link/dial.h"

struct tnr_uplink {
	struct tnr_connection *connection;
	struct tnr_loop *loop;
	struct tnr_pass pass;
	struct tnr_machine machine;
	/* gpud holds a worker for us, as far as we know. */
	bool has_worker;
	/* Why the last dial failed, or the GPU is lost. */
	char why[TNR_REASON_SIZE];

	/* -1 if there is none. */
	int companion;
	uint64_t beat_at;
	/* In an outage: when and where it began, and when to try again. */
	uint64_t cut_at, cut_position, try_at;
	unsigned int failures;
};

/* Leaves connection->link unplugged. */
void tnr_uplink_init(struct tnr_uplink *uplink,
		     struct tnr_connection *connection, struct tnr_loop *loop,
		     const struct tnr_session_options *options);
void tnr_uplink_destroy(struct tnr_uplink *uplink);

/*
 * Gets a new worker. Returns 0, or a negative errno with uplink->why, and leaves
 * all as it was. With a @server, that and @key_file replace the last ones.
 */
int tnr_uplink_dial(struct tnr_uplink *uplink, const char *server,
		    const char *key_file);
/* For each turn. Returns 0, or a negative errno once the GPU is lost. */
int tnr_uplink_tend(struct tnr_uplink *uplink);
/* How long the loop may sleep before that is due again. */
uint64_t tnr_uplink_timeout(const struct tnr_uplink *uplink);
/* gpud has sent FAREWELL. */
void tnr_uplink_dismissed(struct tnr_uplink *uplink);
/* Ends the worker, and waits a few seconds at most until gpud has freed all. */
void tnr_uplink_hang_up(struct tnr_uplink *uplink);

#endif
