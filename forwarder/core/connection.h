/* SPDX-License-Identifier: MIT */
/*
 * The forwarder's core serves one application process, on one thread, and takes
 * no locks. Its parts call each other in one direction:
 *
 *	session.c -> park.c -> uplink.c
 *			    -> call.c -> file.c
 *				      -> ahead.c -> ../libcuda/
 *				      -> rm/ -> memory/
 *					     -> ../libcuda/
 *
 * Each keeps its state to itself. This is all that they share.
 */
#ifndef TNR_CONNECTION_H
#define TNR_CONNECTION_H

#include "forwarder/port.h"
#include "lib/abi/abi.h"
#include "lib/io/pace.h"
#include "lib/link/link.h"

struct tnr_connection {
	/* To the application, and to its worker. */
	struct tnr_port *port;
	struct tnr_link link;
	const struct tnr_abi *abi;
	/* Whether libcuda's habits may be recognised. */
	bool hints;

	struct tnr_pace pace;
	uint64_t now;
	/* The quickest call, which tells the link's delay; 0 before the first. */
	uint64_t round_trip;
	/* Something happened in this turn that makes more likely to follow. */
	bool active;
	/* The GPU is lost, or the session is ending. */
	bool failed;
	/* libcuda is restoring a checkpoint. */
	bool restoring;
	struct tnr_stats stats;
	/* One counter names files, regions and calls on the wire. */
	uint32_t last_id;
};

static inline uint32_t tnr_new_id(struct tnr_connection *connection)
{
	return ++connection->last_id;
}

#endif
