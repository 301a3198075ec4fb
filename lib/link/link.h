/* SPDX-License-Identifier: MIT */
/*
 * Frames over TCP. Sending never blocks: frames queue up, and their source must
 * pause while the link is congested.
 *
 * A numbered link outlives its connection. Each end keeps what the other has not
 * acknowledged, and a new connection goes on at the first byte that is missing.
 * It may also have flows, which take its bulk data around that connection.
 */
#ifndef TNR_LINK_H
#define TNR_LINK_H

#include "lib/base/buffer.h"
#include "lib/io/loop.h"
#include "lib/link/flow.h"
#include "lib/link/outbox.h"
#include "uapi/tnr_wire.h"

struct tnr_link {
	struct tnr_loop *loop;
	/* -1 while it is unplugged. */
	int fd;
	/* The first failure, as a negative errno. -ESHUTDOWN: the peer closed. */
	int error;

	/* Frames grow in @out, and then wait in @outbox. */
	struct tnr_buffer out;
	size_t frame_start;
	struct tnr_outbox outbox;
	/* Bytes from @taken to @filled are received and not yet handed out. */
	uint8_t *in;
	size_t taken, filled;
	struct tnr_op send, recv;

	/* Where the wire's position 0 is in @outbox; the next frame's position. */
	bool numbered;
	uint64_t origin, position;
	/* The position that the peer was last told. */
	uint64_t acknowledged;

	/* What the socket has yet to take, of @outbox, @skip or @sealed. */
	struct tnr_reader flying;
	/* NULL on a plain link. Otherwise its bytes pass through these two. */
	struct tnr_tls *tls;
	struct tnr_buffer sealed, inbound;

	/* NULL until they are wanted, which they are after so many bytes. */
	struct tnr_flows *flows;
	uint64_t flows_at;
	/* Bytes that they were given since the last SKIP; and the next SKIP. */
	uint64_t diverted;
	struct tnr_buffer skip;
	/* The rest of a parcel; what SKIPs have counted, less the parcels taken. */
	struct tnr_reader parcel;
	int64_t skipped;

	uint64_t bytes_sent, bytes_received;
	struct tnr_traffic flow_traffic;
	/* The heartbeat: the counts when last seen to move, and when that was. */
	uint64_t seen_sent, seen_received;
	uint64_t spoke_at, heard_at;
};

/* With its header and padding. */
static inline size_t tnr_frame_length(const struct tnr_frame *frame)
{
	return sizeof(*frame) + ROUND_UP((size_t)frame->size, 8);
}

/* Over all its connections and flows. */
static inline uint64_t tnr_link_sent(const struct tnr_link *link)
{
	return link->bytes_sent + link->flow_traffic.sent;
}

static inline uint64_t tnr_link_received(const struct tnr_link *link)
{
	return link->bytes_received + link->flow_traffic.received;
}

/* Takes @fd over. */
void tnr_link_init(struct tnr_link *link, struct tnr_loop *loop, int fd);
void tnr_link_destroy(struct tnr_link *link);
/* The same, but its socket, which it returns, and its TLS are the caller's. */
int tnr_link_give_up(struct tnr_link *link, struct tnr_tls **tls);
/*
 * Takes @tls over, and runs the loop until its handshake is done, the link
 * fails, or @deadline comes. Frames queued before the call go in the clear.
 * No flush may have come since the last frame was received.
 */
void tnr_link_secure(struct tnr_link *link, struct tnr_tls *tls,
		     uint64_t deadline);
void tnr_link_fail(struct tnr_link *link, int error);
/* Its failure, in words. */
const char *tnr_link_failure(const struct tnr_link *link);

/* Numbers the bytes that follow the frames sent and taken so far. */
void tnr_link_number(struct tnr_link *link);
/* Its flows, which end with the connection; or NULL if it cannot have any. */
struct tnr_flows *tnr_link_flows(struct tnr_link *link);
/* Whether the failure is the connection's, so that another would do. */
bool tnr_link_is_cut(const struct tnr_link *link);
/* Closes the connection, and forgets its failure. The link is then congested. */
void tnr_link_unplug(struct tnr_link *link);
/* Once unplugged: the position from which the peer is to send again. */
uint64_t tnr_link_position(const struct tnr_link *link);
/*
 * Takes the connection of @greeter over, with the frames that it has queued and
 * the bytes that it has received, and sends from the peer's @position on.
 * Returns false if those bytes are not there. Either way @greeter is destroyed.
 */
bool tnr_link_plug(struct tnr_link *link, struct tnr_link *greeter,
		   uint64_t position);

/* A frame is @head and whatever is added to link->out before its end. */
void tnr_link_begin(struct tnr_link *link, enum tnr_frame_type type,
		    const void *head, size_t size);
void tnr_link_end(struct tnr_link *link);
void tnr_link_send(struct tnr_link *link, enum tnr_frame_type type,
		   const void *head, size_t size);

/* Sends what is queued, or starts to. */
void tnr_link_push(struct tnr_link *link);
/* Receives what has come, if no whole frame waits. Returns whether one does. */
bool tnr_link_poll(struct tnr_link *link);
/* In place of those two, before the loop sleeps: any progress will wake it. */
void tnr_link_flush(struct tnr_link *link);
/* Flushes, and runs the loop once. From @deadline on, it fails the link. */
void tnr_link_wait(struct tnr_link *link, uint64_t deadline);
/* Runs the loop until all is sent, the link fails, or @deadline comes. */
void tnr_link_drain(struct tnr_link *link, uint64_t deadline);

/*
 * Returns the type of the next frame, or 0 if none has arrived whole. @frame
 * stays valid until the next call, poll, flush or beat. PINGs are the link's own.
 */
uint32_t tnr_link_next(struct tnr_link *link, struct tnr_reader *frame);

/* Puts the rest of @frame in the empty @buffer: if it can, by a swap of memory. */
void tnr_link_keep(struct tnr_link *link, struct tnr_reader *frame,
		   struct tnr_buffer *buffer);

bool tnr_link_has_frame(struct tnr_link *link);
/* Whether the connection itself has brought one, which flows may yet precede. */
bool tnr_link_holds_frame(struct tnr_link *link);

bool tnr_link_is_drained(const struct tnr_link *link);
bool tnr_link_congested(const struct tnr_link *link);

/* Both acknowledge the frames that were taken: the second, once they are many. */
void tnr_link_ping(struct tnr_link *link);
void tnr_link_acknowledge(struct tnr_link *link);
/* Call at least once a second. Pings, and fails after @patience of silence. */
void tnr_link_beat(struct tnr_link *link, uint64_t now, uint64_t patience);

#endif
