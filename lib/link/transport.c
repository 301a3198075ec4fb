// SPDX-License-Identifier: MIT
/*
 * Who moves a link's bytes. A thread that is awake tries the socket itself,
 * which takes microseconds less than to be told by the loop. The loop does all
 * that has to wait, and the pump all bulk data.
 */
#include "lib/io/pace.h"
#include "lib/link/pump.h"
#include "lib/link/stream.h"
#include "lib/link/tls.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void start_send(struct tnr_link *link, bool directly)
{
	size_t size = link->error ? 0 : tnr_stream_prepare_send(link);

	if (!size)
		return;
	/* More than that is for a thread of io_uring's, while we prepare more. */
	if (directly && size < TNR_BULK_SIZE)
		size -= tnr_stream_send(link, size);
	if (!link->error && (size || (size = tnr_stream_prepare_send(link))))
		tnr_loop_send(link->loop, &link->send, link->fd,
			      link->flying.next, size);
}

static void sent(struct tnr_op *op, int result)
{
	tnr_stream_sent(container_of(op, struct tnr_link, send), result);
}

static void account_recv(struct tnr_link *link, ssize_t result)
{
	link->bulk_arrives = false;
	if (result > 0) {
		tnr_stream_received(link, result);
		tnr_stream_open(link);
		link->bulk_arrives = tnr_link_next_size(link) >= TNR_BULK_SIZE;
	} else if (result != -EINTR && result != -EAGAIN) {
		tnr_link_fail(link, result ? (int)result : -ESHUTDOWN);
	}
}

static void received(struct tnr_op *op, int result)
{
	account_recv(container_of(op, struct tnr_link, recv), result);
}

/* If the socket is full, the send that this leaves pending keeps the pump off. */
static void pump_stopped(void *context)
{
	struct tnr_link *link = context;

	link->pumping = false;
	tnr_stream_open(link);
	start_send(link, false);
}

static size_t backlog(const struct tnr_link *link)
{
	size_t size = link->out.size + (link->outbox.end - link->outbox.taken);

	/* What the pump has in hand is unknown, but may be something. */
	if (link->pumping)
		return size + 1;
	if (link->tls)
		size += tnr_tls_output(link->tls)->size +
			link->outbound.bytes.size;
	return size + link->flying.left;
}

static void consider_pump(struct tnr_link *link)
{
	static const struct tnr_pump_ops plain = { { tnr_stream_socket_turn },
						   pump_stopped };
	static const struct tnr_pump_ops secure = {
		{ tnr_stream_socket_turn, tnr_stream_cipher_turn }, pump_stopped
	};

	if (!link->may_pump || link->send.pending ||
	    (!link->bulk_arrives && backlog(link) < TNR_BULK_SIZE))
		return;
	if (!link->pump)
		link->pump = tnr_pump_create(
			link->loop, link->tls ? &secure : &plain, link);
	link->may_pump = link->pump;
	if (!link->pump)
		return;

	tnr_loop_withdraw(link->loop, &link->recv);
	link->bulk_arrives = false;
	link->pumping = true;
	tnr_pump_start(link->pump);
}

static void send_frames(struct tnr_link *link, bool directly)
{
	struct tnr_outbox *outbox = &link->outbox;

	if (link->fd < 0)
		return;
	tnr_link_acknowledge(link);
	if (!link->numbered)
		tnr_outbox_release(outbox, outbox->taken);
	if (!link->pumping && !link->error)
		consider_pump(link);
	if (!link->pumping && !link->send.pending)
		start_send(link, directly);
	else if (link->pumping && outbox->end - outbox->taken < TNR_QUEUED_SIZE)
		tnr_outbox_add(outbox, &link->out);
}

/* Moves the next @size bytes of @in to its start, and drops all others. */
static void compact(struct tnr_link *link, size_t size)
{
	memmove(link->in, link->in + link->taken, size);
	link->in_position += link->taken;
	link->taken = 0;
	link->filled = size;
}

/* Returns whether the loop's thread is to receive. */
static bool prepare_recv(struct tnr_link *link)
{
	if (link->recv.pending || tnr_link_has_frame(link) || link->error ||
	    link->fd < 0)
		return false;
	/* A pump that has no room leaves @in alone. */
	if (link->pumping ?
		    tnr_stream_has_room(link) :
		    link->taken < tnr_min(link->filled, 2 * TNR_STREAM_STEP))
		return !link->pumping;

	compact(link, link->filled - link->taken);
	return !link->pumping;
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
			      tnr_stream_target(link), TNR_STREAM_STEP);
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
	tnr_loop_reap(link->loop, &link->recv);
	if (prepare_recv(link))
		account_recv(link, tnr_stream_recv(link));
	if (tnr_link_has_frame(link))
		return true;
	/* The pump may need this very CPU. */
	if (link->pumping)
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
		.in = tnr_realloc(NULL, TNR_STREAM_CAPACITY),
	};
	link->spoke_at = link->heard_at = tnr_now();
}

void tnr_link_allow_pump(struct tnr_link *link)
{
	link->may_pump = tnr_pace_helpers();
}

/* Ends all I/O, and drops what is on its way to or from the socket. */
static void stop_io(struct tnr_link *link)
{
	if (link->pump)
		tnr_pump_destroy(link->pump);
	link->pump = NULL;
	link->pumping = link->bulk_arrives = false;
	tnr_loop_cancel(link->loop, &link->send);
	tnr_loop_cancel(link->loop, &link->recv);
	link->flying.left = 0;
	link->inbound.full = link->outbound.full = false;
	tnr_buffer_free(&link->sealed);
	tnr_buffer_free(&link->outbound.bytes);
	tnr_buffer_free(&link->inbound.bytes);
	tnr_buffer_free(&link->opening);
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
		link->spoke_at = link->heard_at = tnr_now();
	}
	tnr_link_destroy(greeter);
	return kept;
}

void tnr_link_secure(struct tnr_link *link, struct tnr_tls *tls,
		     uint64_t deadline)
{
	assert(!link->recv.pending && !link->may_pump);
	link->tls = tls;
	tnr_buffer_refill(tnr_tls_output(tls), &link->out);

	/* Bytes that came in the clear must never pass for protected ones. */
	if (link->taken != link->filled) {
		link->filled = link->taken;
		tnr_link_fail(link, -EPROTO);
		return;
	}

	/* With no input yet, this has a client make its first move. */
	tnr_stream_received(link, 0);
	tnr_stream_open(link);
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
