/* SPDX-License-Identifier: MIT */
/*
 * Further connections of a link, for bulk data. One TCP connection, and one
 * thread for its cipher, carry a fraction of what a fast network can. So each
 * flow has a thread, which moves parcels: runs of whole frames, named by their
 * position in the link's stream.
 *
 * Flows keep nothing that the link does not. If one fails, the link is cut, and
 * resumes without any. Only the loop's thread may call these functions.
 */
#ifndef TNR_FLOW_H
#define TNR_FLOW_H

#include "lib/base/buffer.h"
#include "lib/io/loop.h"

#include <stdatomic.h>

struct tnr_flows;
struct tnr_tls;

struct tnr_traffic {
	_Atomic uint64_t sent, received;
};

/*
 * Greets gpud, on the flow's own thread. Returns the socket and sets *@tls, which
 * stays NULL for plain TCP; or returns a negative errno.
 */
typedef int tnr_flow_dialler(void *context, struct tnr_tls **tls);

/* Each parcel that comes or goes wakes @loop. Returns NULL if it cannot. */
struct tnr_flows *tnr_flows_create(struct tnr_loop *loop,
				   struct tnr_traffic *traffic);
/* Waits for any dialler to return. */
void tnr_flows_destroy(struct tnr_flows *flows);

/* Each adds one flow, if it can. The second takes @fd and @tls over. */
void tnr_flows_dial(struct tnr_flows *flows, tnr_flow_dialler *dial,
		    void *context);
void tnr_flows_accept(struct tnr_flows *flows, int fd, struct tnr_tls *tls);

/* Whether any has heard from its other end, and so can send. */
bool tnr_flows_are_open(const struct tnr_flows *flows);
/* 0, or the negative errno with which an open one has failed. */
int tnr_flows_error(const struct tnr_flows *flows);

/* @frames must stay until tnr_flows_needed() has passed them. */
void tnr_flows_send(struct tnr_flows *flows, uint64_t position,
		    struct tnr_reader frames);
size_t tnr_flows_backlog(const struct tnr_flows *flows);
/* The first position that they may yet read, or UINT64_MAX. */
uint64_t tnr_flows_needed(struct tnr_flows *flows);

bool tnr_flows_have(const struct tnr_flows *flows, uint64_t position);
/* The parcel at @position, or no bytes. Either way the last one is freed. */
struct tnr_reader tnr_flows_take(struct tnr_flows *flows, uint64_t position);
/* Swaps the memory of the parcel that was taken last for that of @spare. */
void tnr_flows_keep(struct tnr_flows *flows, struct tnr_buffer *spare);

#endif
