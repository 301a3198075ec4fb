// SPDX-License-Identifier: MIT
/*
 * Who moves a link's bytes. A thread that is awake tries the socket itself,
 * which takes microseconds less than to be told by the loop. The loop does all
 * that has to wait, and the flows, if there are any, all bulk data.
 */
#include "lib/io/pace.h"
#include "lib/link/link.h"
#include "lib/link/tls.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* For the largest frame after some others, and a step. Most is never touched. */
#define CAPACITY (2UL * TNR_MAX_FRAME_SIZE)

static bool is_for_flows(const struct tnr_link *link)
{
	return link->out.size >= TNR_DIVERTED_SIZE && link->flows &&
	       tnr_flows_are_open(link->flows);
}

/* Gives link->out to the flows, unless they have enough. */
static void divert(struct tnr_link *link)
{
	uint64_t position = link->outbox.end - link->origin;
	struct tnr_reader all;

	if (tnr_flows_backlog(link->flows) >= TNR_QUEUED_SIZE)
		return;
	tnr_outbox_add(&link->outbox, &link->out);
	all = tnr_outbox_take(&link->outbox, SIZE_MAX);
	link->diverted += all.left;
	for (size_t size; all.left; position += size) {
		size = 0;
		do
			size += tnr_frame_length((void *)(all.next + size));
		while (size < tnr_min(all.left, TNR_PARCEL_SIZE));
		tnr_flows_send(link->flows, position,
			       (struct tnr_reader){ tnr_reader_take(&all, size),
						    size });
	}
}

/* Up to @limit of the connection's next bytes. */
static struct tnr_reader take_bytes(struct tnr_link *link, size_t limit)
{
	struct tnr_wire_skip skip = { { sizeof(skip.bytes), TNR_FRAME_SKIP },
				      0 };
	struct tnr_reader bytes;

	if (link->outbox.taken == link->outbox.end && is_for_flows(link))
		divert(link);
	else if (link->outbox.taken == link->outbox.end)
		tnr_outbox_add(&link->outbox, &link->out);
	bytes = tnr_outbox_take(&link->outbox, limit);
	if (!bytes.left || !link->diverted)
		return bytes;

	skip.bytes = link->diverted;
	link->diverted = link->skip.size = 0;
	tnr_buffer_put(&link->skip, &skip, sizeof(skip));
	tnr_buffer_put(&link->skip, bytes.next, bytes.left);
	return (struct tnr_reader){ link->skip.data, link->skip.size };
}

/* Returns how many bytes are ready for the socket, in link->flying. */
static size_t prepare_send(struct tnr_link *link)
{
	struct tnr_reader slice = { 0 };

	if (link->flying.left)
		return link->flying.left;
	if (!link->tls) {
		link->flying = take_bytes(link, TNR_CONGESTED_SIZE);
		return link->flying.left;
	}

	if (!tnr_tls_output(link->tls)->size && tnr_tls_established(link->tls))
		slice = take_bytes(link, TNR_STREAM_STEP);
	if (slice.left)
		tnr_link_fail(link,
			      tnr_tls_seal(link->tls, slice.next, slice.left));
	tnr_buffer_refill(&link->sealed, tnr_tls_output(link->tls));
	link->flying =
		(struct tnr_reader){ link->sealed.data, link->sealed.size };
	return link->flying.left;
}

static void account_send(struct tnr_link *link, ssize_t result)
{
	if (result >= 0) {
		tnr_reader_take(&link->flying, result);
		link->bytes_sent += result;
	} else if (result != -EINTR && result != -EAGAIN) {
		tnr_link_fail(link, (int)result);
	}
}

static void sent(struct tnr_op *op, int result)
{
	account_send(container_of(op, struct tnr_link, send), result);
}

static void start_send(struct tnr_link *link, bool directly)
{
	size_t size = link->error ? 0 : prepare_send(link);
	ssize_t result;

	/* More than that is for a thread of io_uring's, while we prepare more. */
	if (size && directly && size < TNR_BULK_SIZE) {
		result = send(link->fd, link->flying.next, size,
			      MSG_DONTWAIT | MSG_NOSIGNAL);
		account_send(link, result < 0 ? -errno : result);
		size = link->error ? 0 : prepare_send(link);
	}
	if (size && !link->error)
		tnr_loop_send(link->loop, &link->send, link->fd,
			      link->flying.next, size);
}

/* Where up to one step's bytes are to be received. */
static uint8_t *recv_target(struct tnr_link *link)
{
	return link->tls ? tnr_buffer_reserve(&link->inbound, TNR_STREAM_STEP) :
			   link->in + link->filled;
}

static void take_in(struct tnr_link *link, ssize_t size)
{
	link->bytes_received += size;
	if (link->tls)
		size = tnr_tls_open(
			link->tls,
			(struct tnr_reader){ link->inbound.data, size },
			link->in + link->filled, CAPACITY - link->filled);
	if (size < 0)
		tnr_link_fail(link, (int)size);
	else
		link->filled += size;
}

static void account_recv(struct tnr_link *link, ssize_t result)
{
	if (result > 0)
		take_in(link, result);
	else if (result != -EINTR && result != -EAGAIN)
		tnr_link_fail(link, result ? (int)result : -ESHUTDOWN);
}

static void received(struct tnr_op *op, int result)
{
	account_recv(container_of(op, struct tnr_link, recv), result);
}

static size_t backlog(const struct tnr_link *link)
{
	size_t size = link->out.size + (link->outbox.end - link->outbox.taken);

	if (link->flows)
		size += tnr_flows_backlog(link->flows);
	if (link->tls)
		size += tnr_tls_output(link->tls)->size;
	return size + link->flying.left;
}

static void send_frames(struct tnr_link *link, bool directly)
{
	if (link->fd < 0)
		return;
	if (link->flows)
		tnr_link_fail(link, tnr_flows_error(link->flows));
	tnr_link_acknowledge(link);
	if (!link->numbered)
		tnr_outbox_release(&link->outbox, link->outbox.taken);
	if (!link->send.pending)
		start_send(link, directly);
}

/* Moves the next @size bytes of @in to its start, and drops all others. */
static void compact(struct tnr_link *link, size_t size)
{
	memmove(link->in, link->in + link->taken, size);
	link->taken = 0;
	link->filled = size;
}

/* Returns whether to receive. The connection's end is found after its last frame. */
static bool prepare_recv(struct tnr_link *link)
{
	if (link->recv.pending || tnr_link_holds_frame(link) || link->error ||
	    link->fd < 0)
		return false;
	if (link->taken >= tnr_min(link->filled, 2 * TNR_STREAM_STEP))
		compact(link, link->filled - link->taken);
	return true;
}

void tnr_link_push(struct tnr_link *link)
{
	tnr_loop_reap(link->loop, &link->send);
	send_frames(link, true);
	tnr_loop_submit(link->loop);
}

void tnr_link_flush(struct tnr_link *link)
{
	send_frames(link, false);
	if (prepare_recv(link))
		tnr_loop_recv(link->loop, &link->recv, link->fd,
			      recv_target(link), TNR_STREAM_STEP);
	tnr_loop_submit(link->loop);
}

void tnr_link_wait(struct tnr_link *link, uint64_t deadline)
{
	uint64_t now = tnr_now();

	tnr_link_flush(link);
	if (now < deadline)
		tnr_loop_run(link->loop, deadline - now);
	else
		tnr_link_fail(link, -ETIMEDOUT);
}

bool tnr_link_poll(struct tnr_link *link)
{
	ssize_t result;

	tnr_loop_reap(link->loop, &link->recv);
	if (prepare_recv(link)) {
		result = recv(link->fd, recv_target(link), TNR_STREAM_STEP,
			      MSG_DONTWAIT);
		account_recv(link, result < 0 ? -errno : result);
	}
	if (tnr_link_has_frame(link))
		return true;
	/* A flow may need this very CPU. */
	if (link->skipped || link->diverted)
		tnr_pace_yield();
	return false;
}

void tnr_link_init(struct tnr_link *link, struct tnr_loop *loop, int fd)
{
	*link = (struct tnr_link){
		.loop = loop,
		.fd = fd,
		.send.done = sent,
		.recv.done = received,
		.in = tnr_realloc(NULL, CAPACITY),
	};
	link->spoke_at = link->heard_at = tnr_now();
}

struct tnr_flows *tnr_link_flows(struct tnr_link *link)
{
	if (!link->flows && link->numbered && link->fd >= 0)
		link->flows = tnr_flows_create(link->loop, &link->flow_traffic);
	return link->flows;
}

/* What has come and was not taken may be out of order, and so comes again. */
static void end_flows(struct tnr_link *link)
{
	tnr_flows_destroy(link->flows);
	link->flows = NULL;
	link->filled = link->taken;
	link->parcel = (struct tnr_reader){ 0 };
	link->diverted = 0;
	link->skipped = 0;
}

/* Ends all I/O, and drops what is on its way to or from the socket. */
static void stop_io(struct tnr_link *link)
{
	tnr_loop_cancel(link->loop, &link->send);
	tnr_loop_cancel(link->loop, &link->recv);
	if (link->flows)
		end_flows(link);
	link->flying.left = 0;
	tnr_buffer_free(&link->sealed);
	tnr_buffer_free(&link->inbound);
	tnr_buffer_free(&link->skip);
}

static void disconnect(struct tnr_link *link)
{
	stop_io(link);
	if (link->fd >= 0)
		close(link->fd);
	if (link->tls)
		tnr_tls_destroy(link->tls);
	link->fd = -1;
	link->tls = NULL;
}

void tnr_link_destroy(struct tnr_link *link)
{
	disconnect(link);
	tnr_buffer_free(&link->out);
	tnr_outbox_free(&link->outbox);
	free(link->in);
}

int tnr_link_give_up(struct tnr_link *link, struct tnr_tls **tls)
{
	const int fd = link->fd;

	*tls = link->tls;
	link->fd = -1;
	link->tls = NULL;
	tnr_link_destroy(link);
	return fd;
}

void tnr_link_unplug(struct tnr_link *link)
{
	/* gpud's listener has the socket too, so closing it would not end it. */
	shutdown(link->fd, SHUT_RDWR);
	disconnect(link);
	link->error = 0;
	/* This leaves room for whatever a greeter has. The rest comes again. */
	compact(link, tnr_min(link->filled - link->taken, TNR_MAX_FRAME_SIZE));
}

static void take_connection(struct tnr_link *link, struct tnr_link *greeter)
{
	const size_t early = greeter->filled - greeter->taken;

	stop_io(greeter);
	link->fd = greeter->fd;
	link->tls = greeter->tls;
	greeter->fd = -1;
	greeter->tls = NULL;

	memcpy(link->in + link->filled, greeter->in + greeter->taken, early);
	link->filled += early;
	if (link->tls && greeter->out.size) {
		tnr_link_fail(link, tnr_tls_seal(link->tls, greeter->out.data,
						 greeter->out.size));
	} else {
		tnr_buffer_refill(&link->sealed, &greeter->out);
		link->flying = (struct tnr_reader){ link->sealed.data,
						    link->sealed.size };
	}
}

bool tnr_link_plug(struct tnr_link *link, struct tnr_link *greeter,
		   uint64_t position)
{
	struct tnr_outbox *outbox = &link->outbox;
	const bool kept = tnr_fits(link->origin, position, outbox->end) &&
			  link->origin + position >= outbox->released;

	if (kept) {
		take_connection(link, greeter);
		tnr_outbox_seek(outbox, link->origin + position);
		link->flows_at = link->bytes_sent + link->bytes_received +
				 TNR_FLOWS_FROM;
		link->spoke_at = link->heard_at = tnr_now();
	}
	tnr_link_destroy(greeter);
	return kept;
}

void tnr_link_secure(struct tnr_link *link, struct tnr_tls *tls,
		     uint64_t deadline)
{
	assert(!link->recv.pending);
	link->tls = tls;
	tnr_buffer_refill(tnr_tls_output(tls), &link->out);

	/* Bytes that came in the clear must never pass for protected ones. */
	if (link->taken != link->filled) {
		link->filled = link->taken;
		tnr_link_fail(link, -EPROTO);
		return;
	}

	/* With no input yet, this has a client make its first move. */
	take_in(link, 0);
	while (!tnr_tls_established(tls) && !link->error)
		tnr_link_wait(link, deadline);
}

bool tnr_link_is_drained(const struct tnr_link *link)
{
	return !backlog(link);
}

void tnr_link_drain(struct tnr_link *link, uint64_t deadline)
{
	uint64_t now;

	while (backlog(link) && !link->error && link->fd >= 0 &&
	       (now = tnr_now()) < deadline) {
		tnr_link_flush(link);
		tnr_loop_run(link->loop, deadline - now);
	}
}

bool tnr_link_congested(const struct tnr_link *link)
{
	return link->fd < 0 || backlog(link) > TNR_CONGESTED_SIZE ||
	       link->outbox.end - link->outbox.released >
		       (link->numbered ? TNR_KEPT_SIZE : UINT64_MAX);
}
