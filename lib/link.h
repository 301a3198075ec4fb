/* SPDX-License-Identifier: MIT */
/*
 * Frames over one TCP connection. Sending never blocks: frames queue up, and
 * their source must pause while the link is congested.
 */
#ifndef TNR_LINK_H
#define TNR_LINK_H

#include "lib/buffer.h"
#include "lib/loop.h"
#include "uapi/tnr_wire.h"

struct tnr_tls;

struct tnr_link {
	struct tnr_loop *loop;
	int fd;
	/* The first failure, as a negative errno. -ESHUTDOWN: the peer closed. */
	int error;

	/* Frames grow in @out while the kernel reads @flying. */
	struct tnr_buffer out, flying;
	size_t frame_start, flown;
	struct tnr_op send;

	/* Bytes from @taken to @filled are received and not yet handed out. */
	uint8_t *in;
	size_t taken, filled;
	struct tnr_op recv;

	/*
	 * NULL on a plain link. Otherwise frames pass through @sealing on their
	 * way to @flying, and the kernel receives into @ciphertext.
	 */
	struct tnr_tls *tls;
	struct tnr_buffer sealing;
	size_t sealed;
	uint8_t *ciphertext;

	uint64_t bytes_sent, bytes_received;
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
void tnr_link_fail(struct tnr_link *link, int error);
/* Its failure, in words. */
const char *tnr_link_failure(const struct tnr_link *link);

/* A frame is @head and whatever is added to link->out before its end. */
void tnr_link_begin(struct tnr_link *link, enum tnr_frame_type type,
		    const void *head, size_t size);
void tnr_link_end(struct tnr_link *link);
void tnr_link_send(struct tnr_link *link, enum tnr_frame_type type,
		   const void *head, size_t size);

/* Starts to send what is queued. */
void tnr_link_push(struct tnr_link *link);
/* Starts to send what is queued, and to receive if no whole frame waits. */
void tnr_link_flush(struct tnr_link *link);
/* Runs the loop until all is sent, the link fails, or @deadline comes. */
void tnr_link_drain(struct tnr_link *link, uint64_t deadline);

/*
 * Returns the type of the next frame, or 0 if none has arrived whole. @frame
 * stays valid until the next flush.
 */
uint32_t tnr_link_next(struct tnr_link *link, struct tnr_reader *frame);

bool tnr_link_congested(const struct tnr_link *link);

/* Call at least once a second. Pings, and fails after @patience of silence. */
void tnr_link_beat(struct tnr_link *link, uint64_t now, uint64_t patience);

#endif
