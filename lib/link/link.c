// SPDX-License-Identifier: MIT
/* Frames, their acknowledgement, and the heartbeat. transport.c moves their bytes. */
#include "lib/link/link.h"

#include <errno.h>

void tnr_link_fail(struct tnr_link *link, int error)
{
	if (!link->error)
		link->error = error;
}

const char *tnr_link_failure(const struct tnr_link *link)
{
	switch (link->error) {
	case -ESHUTDOWN:
		return "the other end closed the connection";
	case -ETIMEDOUT:
		return "the other end has gone silent";
	case -EPROTO:
		return "the other end broke the protocol";
	case -EKEYREJECTED:
		return "the TLS handshake failed: the other end does not have the key";
	case -EBADMSG:
		return "encrypted data was changed on its way";
	default:
		return strerror(-link->error);
	}
}

bool tnr_link_is_cut(const struct tnr_link *link)
{
	return link->error && link->error != -EPROTO && link->error != -EIO;
}

void tnr_link_number(struct tnr_link *link)
{
	link->numbered = true;
	link->origin = link->outbox.end + link->out.size;
	link->position = 0;
}

uint64_t tnr_link_position(const struct tnr_link *link)
{
	return link->position + link->filled - link->taken;
}

void tnr_link_begin(struct tnr_link *link, enum tnr_frame_type type,
		    const void *head, size_t size)
{
	struct tnr_frame frame = { .type = type };

	link->frame_start = link->out.size;
	tnr_buffer_put(&link->out, &frame, sizeof(frame));
	tnr_buffer_put(&link->out, head, size);
}

void tnr_link_end(struct tnr_link *link)
{
	static const uint8_t zeros[8];
	size_t size =
		link->out.size - link->frame_start - sizeof(struct tnr_frame);

	tnr_put32(link->out.data, link->frame_start, size);
	tnr_buffer_put(&link->out, zeros, -size % 8);
}

void tnr_link_send(struct tnr_link *link, enum tnr_frame_type type,
		   const void *head, size_t size)
{
	tnr_link_begin(link, type, head, size);
	tnr_link_end(link);
}

/* The size of the first frame of @bytes, or 0 unless all of it is there. */
static size_t whole_frame_size(struct tnr_link *link, struct tnr_reader bytes)
{
	const struct tnr_frame *frame =
		tnr_reader_get(&bytes, struct tnr_frame);

	if (!frame)
		return 0;
	if (frame->size > TNR_MAX_FRAME_SIZE || !frame->type) {
		tnr_link_fail(link, -EPROTO);
		return 0;
	}
	return ROUND_UP(frame->size, 8) <= bytes.left ?
		       tnr_frame_length(frame) :
		       0;
}

/* The same for the connection's next frame, once it has passed over SKIPs. */
static size_t held_frame_size(struct tnr_link *link)
{
	for (;; link->taken += sizeof(struct tnr_wire_skip)) {
		const struct tnr_wire_skip *skip =
			(void *)(link->in + link->taken);
		const size_t size = whole_frame_size(
			link,
			(struct tnr_reader){ (const void *)skip,
					     link->filled - link->taken });

		if (!size)
			return 0;
		if (skip->frame.type != TNR_FRAME_SKIP && link->skipped >= 0)
			return size;
		if (skip->frame.type != TNR_FRAME_SKIP ||
		    size != sizeof(*skip) || !link->flows ||
		    skip->bytes > INT64_MAX ||
		    __builtin_add_overflow(link->skipped, skip->bytes,
					   &link->skipped)) {
			tnr_link_fail(link, -EPROTO);
			return 0;
		}
	}
}

bool tnr_link_holds_frame(struct tnr_link *link)
{
	return held_frame_size(link);
}

bool tnr_link_has_frame(struct tnr_link *link)
{
	return link->parcel.left || (held_frame_size(link) && !link->skipped) ||
	       (link->flows && tnr_flows_have(link->flows, link->position));
}

static const struct tnr_frame *take_frame(struct tnr_link *link)
{
	const void *frame;
	size_t size;

	if (link->flows && !link->parcel.left) {
		link->parcel = tnr_flows_take(link->flows, link->position);
		link->skipped -= (int64_t)link->parcel.left;
	}
	if (link->parcel.left) {
		size = whole_frame_size(link, link->parcel);
		frame = tnr_reader_take(&link->parcel, size);
		if (!size)
			tnr_link_fail(link, -EPROTO);
	} else {
		size = held_frame_size(link);
		size = link->skipped ? 0 : size;
		frame = link->in + link->taken;
		link->taken += size;
	}
	link->position += size;
	return size ? frame : NULL;
}

void tnr_link_ping(struct tnr_link *link)
{
	struct tnr_wire_position ping = { 0 };

	if (link->numbered)
		ping.bytes = link->acknowledged = link->position;
	tnr_link_send(link, TNR_FRAME_PING, &ping, sizeof(ping));
}

static void take_ping(struct tnr_link *link, struct tnr_reader *frame)
{
	const struct tnr_wire_position *ping =
		tnr_reader_get(frame, struct tnr_wire_position);
	/* A peer could claim bytes that a flow is still reading. */
	const uint64_t needed = link->flows ? tnr_flows_needed(link->flows) :
					      UINT64_MAX;

	if (!link->numbered)
		return;
	if (ping && tnr_fits(link->origin, ping->bytes, link->outbox.taken))
		tnr_outbox_release(&link->outbox,
				   link->origin + tnr_min(ping->bytes, needed));
	else
		tnr_link_fail(link, -EPROTO);
}

uint32_t tnr_link_next(struct tnr_link *link, struct tnr_reader *frame)
{
	for (const struct tnr_frame *header; (header = take_frame(link));) {
		*frame = (struct tnr_reader){ (void *)(header + 1),
					      header->size };
		if (header->type != TNR_FRAME_PING)
			return header->type;
		take_ping(link, frame);
	}
	return 0;
}

void tnr_link_keep(struct tnr_link *link, struct tnr_reader *frame,
		   struct tnr_buffer *buffer)
{
	if (!link->parcel.left &&
	    link->parcel.next == frame->next + ROUND_UP(frame->left, 8)) {
		tnr_flows_keep(link->flows, buffer);
		link->parcel.next = NULL;
	} else {
		tnr_buffer_put(buffer, frame->next, frame->left);
		frame->next = buffer->data;
	}
}

void tnr_link_acknowledge(struct tnr_link *link)
{
	if (link->numbered &&
	    link->position >= link->acknowledged + TNR_UNACKED_SIZE)
		tnr_link_ping(link);
}

void tnr_link_beat(struct tnr_link *link, uint64_t now, uint64_t patience)
{
	uint64_t sent = tnr_link_sent(link), received;
	bool spoke = link->seen_sent != sent;

	if (link->fd < 0)
		return;
	/* It may be this thread that has not run, and not the peer. */
	if (now > link->heard_at + patience)
		tnr_link_poll(link);
	received = tnr_link_received(link);

	/* While we do not read, a peer that does shows that it is there. */
	if (link->seen_received != received ||
	    (spoke && tnr_link_has_frame(link)))
		link->heard_at = now;
	else if (now > link->heard_at + patience)
		tnr_link_fail(link, -ETIMEDOUT);

	if (spoke) {
		link->spoke_at = now;
	} else if (now > link->spoke_at + TNR_PING_SECONDS * TNR_SECOND &&
		   tnr_link_is_drained(link)) {
		tnr_link_ping(link);
		tnr_outbox_shrink(&link->outbox);
	}

	link->seen_sent = sent;
	link->seen_received = received;
}
