/* SPDX-License-Identifier: MIT */
/*
 * Frames over one TCP connection. Sending never blocks: frames queue up, and
 * their source must pause while the link is congested.
 */
#ifndef TNR_LINK_H
#define TNR_LINK_H

#include "lib/base/buffer.h"
#include "lib/io/loop.h"
#include "uapi/tnr_wire.h"

#include <stdatomic.h>

#define TNR_LINK_QUEUE 16

struct tnr_pump;
struct tnr_tls;

/* Between the socket and the cipher: the taker's while @full, else the giver's. */
struct tnr_handover {
	struct tnr_buffer bytes;
	atomic_bool full;
};

struct tnr_link {
	struct tnr_loop *loop;
	int fd;
	/* The first failure, as a negative errno. -ESHUTDOWN: the peer closed. */
	atomic_int error;

	/* Frames grow in @out. */
	struct tnr_buffer out;
	size_t frame_start;
	/* Bytes from @taken to @filled are received and not yet handed out. */
	uint8_t *in;
	size_t taken;
	atomic_size_t filled;
	struct tnr_op send, recv;

	/*
	 * While @pumping, the pump has the socket, all from @flying to @opening,
	 * and @in from @filled on. Frames reach it by @queue, whose slots from
	 * @queue_tail up to @queue_head are its own too.
	 */
	struct tnr_pump *pump;
	bool may_pump, pumping, bulk_arrives;
	struct tnr_buffer queue[TNR_LINK_QUEUE];
	atomic_size_t queue_head, queue_tail, queued_size;

	/* What the socket is taking. */
	struct tnr_buffer flying;
	size_t flown;
	/*
	 * NULL on a plain link. Otherwise frames pass through @sealing and
	 * @outbound to @flying, and bytes from @inbound through @opening to @in.
	 */
	struct tnr_tls *tls;
	struct tnr_buffer sealing;
	size_t sealed;
	struct tnr_handover outbound, inbound;
	struct tnr_buffer opening;

	_Atomic uint64_t bytes_sent, bytes_received;
	/* The heartbeat: the counts when last seen to move, and when that was. */
	uint64_t seen_sent, seen_received;
	uint64_t spoke_at, heard_at;
};

/* Takes @fd over. */
void tnr_link_init(struct tnr_link *link, struct tnr_loop *loop, int fd);
void tnr_link_destroy(struct tnr_link *link);
/*
 * Takes @tls over, and runs the loop until its handshake is done, the link
 * fails, or @deadline comes. Frames queued before the call go in the clear.
 * No flush may have come since the last frame was received.
 */
void tnr_link_secure(struct tnr_link *link, struct tnr_tls *tls,
		     uint64_t deadline);
/* After any tnr_link_secure(): bulk data may have a thread, if CPUs are many. */
void tnr_link_allow_pump(struct tnr_link *link);
void tnr_link_fail(struct tnr_link *link, int error);
/* Its failure, in words. */
const char *tnr_link_failure(const struct tnr_link *link);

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
 * stays valid until the next poll, flush or beat.
 */
uint32_t tnr_link_next(struct tnr_link *link, struct tnr_reader *frame);

bool tnr_link_has_frame(struct tnr_link *link);
/* The next frame's size with header and padding, or 0 until its header is here. */
size_t tnr_link_next_size(struct tnr_link *link);

bool tnr_link_is_drained(const struct tnr_link *link);
bool tnr_link_congested(const struct tnr_link *link);

/* Call at least once a second. Pings, and fails after @patience of silence. */
void tnr_link_beat(struct tnr_link *link, uint64_t now, uint64_t patience);

#endif
