// SPDX-License-Identifier: MIT
#include "lib/link/stream.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <sys/socket.h>

/* What the cipher may still hold of the last step. */
#define RECORD_SIZE (16UL << 10)

/* Beside the pump, frames stay in link->out until the socket is ready for them. */
static struct tnr_reader take_frames(struct tnr_link *link, size_t limit)
{
	if (!link->pumping && link->outbox.taken == link->outbox.end)
		tnr_outbox_add(&link->outbox, &link->out);
	return tnr_outbox_take(&link->outbox, limit);
}

static void seal_slice(struct tnr_link *link)
{
	const struct tnr_reader slice = take_frames(
		link, link->pumping ? TNR_PUMPED_SLICE : TNR_STREAM_STEP);

	if (slice.left)
		tnr_link_fail(link,
			      tnr_tls_seal(link->tls, slice.next, slice.left));
}

static void take_over(struct tnr_buffer *spent, struct tnr_handover *handover)
{
	tnr_buffer_refill(spent, &handover->bytes);
	handover->full = false;
}

static size_t seal_step(struct tnr_link *link)
{
	struct tnr_buffer *output = tnr_tls_output(link->tls);
	size_t size;

	if (!output->size && tnr_tls_established(link->tls))
		seal_slice(link);
	size = output->size;
	if (!size || link->outbound.full)
		return 0;
	tnr_buffer_refill(&link->outbound.bytes, output);
	link->outbound.full = true;
	return size;
}

size_t tnr_stream_prepare_send(struct tnr_link *link)
{
	if (link->flying.left)
		return link->flying.left;

	if (!link->tls) {
		link->flying = take_frames(link, TNR_CONGESTED_SIZE);
	} else if (link->outbound.full || (!link->pumping && seal_step(link))) {
		take_over(&link->sealed, &link->outbound);
		link->flying = (struct tnr_reader){ link->sealed.data,
						    link->sealed.size };
	}
	return link->flying.left;
}

size_t tnr_stream_sent(struct tnr_link *link, ssize_t result)
{
	if (result < 0) {
		if (result != -EINTR && result != -EAGAIN)
			tnr_link_fail(link, (int)result);
		return 0;
	}
	tnr_reader_take(&link->flying, result);
	link->bytes_sent += result;
	return result;
}

size_t tnr_stream_send(struct tnr_link *link, size_t size)
{
	ssize_t result = send(link->fd, link->flying.next, size,
			      MSG_DONTWAIT | MSG_NOSIGNAL);

	return tnr_stream_sent(link, result < 0 ? -errno : result);
}

/* For one step, and for what the pump may leave in link->inbound. */
bool tnr_stream_has_room(const struct tnr_link *link)
{
	return link->filled + 2 * (TNR_STREAM_STEP + RECORD_SIZE) <=
	       TNR_STREAM_CAPACITY;
}

uint8_t *tnr_stream_target(struct tnr_link *link)
{
	return link->tls ? tnr_buffer_reserve(&link->inbound.bytes,
					      TNR_STREAM_STEP) :
			   link->in + link->filled;
}

void tnr_stream_received(struct tnr_link *link, size_t size)
{
	link->bytes_received += size;
	if (link->tls) {
		link->inbound.bytes.size = size;
		link->inbound.full = true;
	} else {
		link->filled += size;
	}
}

size_t tnr_stream_open(struct tnr_link *link)
{
	struct tnr_buffer *opening = &link->opening;
	ssize_t opened;

	if (!link->inbound.full)
		return 0;
	take_over(opening, &link->inbound);
	opened = tnr_tls_open(
		link->tls, (struct tnr_reader){ opening->data, opening->size },
		link->in + link->filled, TNR_STREAM_CAPACITY - link->filled);
	if (opened < 0)
		tnr_link_fail(link, (int)opened);
	else
		link->filled += opened;
	return opening->size;
}

ssize_t tnr_stream_recv(struct tnr_link *link)
{
	ssize_t result = recv(link->fd, tnr_stream_target(link),
			      TNR_STREAM_STEP, MSG_DONTWAIT);

	return result < 0 ? -errno : result;
}

/* It leaves the connection's end for the loop to find, after the last frame. */
size_t tnr_stream_socket_turn(void *context)
{
	struct tnr_link *link = context;
	size_t size, moved = 0;
	ssize_t received = 0;

	if (link->error)
		return 0;
	size = tnr_stream_prepare_send(link);
	if (size)
		moved = tnr_stream_send(link,
					tnr_min(size, 2 * TNR_STREAM_STEP));
	if (link->tls ? !link->inbound.full : tnr_stream_has_room(link))
		received = tnr_stream_recv(link);
	if (received <= 0)
		return moved;
	tnr_stream_received(link, received);
	return moved + received;
}

size_t tnr_stream_cipher_turn(void *context)
{
	struct tnr_link *link = context;
	size_t moved;

	if (link->error)
		return 0;
	tnr_tls_prepare_thread();
	moved = seal_step(link);
	return moved + (tnr_stream_has_room(link) ? tnr_stream_open(link) : 0);
}
