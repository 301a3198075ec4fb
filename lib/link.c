// SPDX-License-Identifier: MIT
#include "lib/link.h"
#include "lib/tls.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CONGESTED_SIZE (8UL << 20)

/* Small enough that received bytes are still in the cache when parsed. */
#define RECV_SIZE (512UL << 10)
#define IN_CAPACITY (TNR_MAX_FRAME_SIZE + 3 * RECV_SIZE)

/* The peer decrypts one slice while we encrypt the next, both in the cache. */
#define SEAL_SIZE (256UL << 10)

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

static void sent(struct tnr_op *op, int result)
{
	struct tnr_link *link = container_of(op, struct tnr_link, send);

	if (result >= 0) {
		link->flown += result;
		link->bytes_sent += result;
	} else if (result != -EINTR && result != -EAGAIN) {
		tnr_link_fail(link, result);
	}
}

/* A receive starts only when @in has room for it and for one more record. */
static void unseal(struct tnr_link *link, size_t size)
{
	struct tnr_reader ciphertext = { link->ciphertext, size };
	ssize_t opened = tnr_tls_open(link->tls, ciphertext,
				      link->in + link->filled,
				      IN_CAPACITY - link->filled);

	if (opened < 0)
		tnr_link_fail(link, (int)opened);
	else
		link->filled += opened;
}

static void received(struct tnr_op *op, int result)
{
	struct tnr_link *link = container_of(op, struct tnr_link, recv);

	if (result > 0) {
		link->bytes_received += result;
		if (link->tls)
			unseal(link, result);
		else
			link->filled += result;
	} else if (result != -EINTR && result != -EAGAIN) {
		tnr_link_fail(link, result ? result : -ESHUTDOWN);
	}
}

void tnr_link_init(struct tnr_link *link, struct tnr_loop *loop, int fd)
{
	*link = (struct tnr_link){
		.loop = loop,
		.fd = fd,
		.send.done = sent,
		.recv.done = received,
		.in = tnr_realloc(NULL, IN_CAPACITY),
	};
	link->spoke_at = link->heard_at = tnr_now();
}

void tnr_link_destroy(struct tnr_link *link)
{
	tnr_loop_cancel(link->loop, &link->send);
	tnr_loop_cancel(link->loop, &link->recv);
	close(link->fd);
	tnr_buffer_free(&link->out);
	tnr_buffer_free(&link->flying);
	free(link->in);
	if (link->tls)
		tnr_tls_destroy(link->tls);
	tnr_buffer_free(&link->sealing);
	free(link->ciphertext);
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

/* The next frame's length with header and padding, or 0 if it is not whole. */
static size_t whole_frame(struct tnr_link *link)
{
	const struct tnr_frame *frame = (void *)(link->in + link->taken);
	size_t have = link->filled - link->taken, length;

	if (have < sizeof(*frame))
		return 0;
	if (frame->size > TNR_MAX_FRAME_SIZE || !frame->type) {
		tnr_link_fail(link, -EPROTO);
		return 0;
	}
	length = sizeof(*frame) + ROUND_UP(frame->size, 8);
	return have >= length ? length : 0;
}

uint32_t tnr_link_next(struct tnr_link *link, struct tnr_reader *frame)
{
	const struct tnr_frame *header = (void *)(link->in + link->taken);
	size_t length = whole_frame(link);

	if (!length)
		return 0;
	link->taken += length;
	*frame = (struct tnr_reader){ (void *)(header + 1), header->size };
	return header->type;
}

static void start_recv(struct tnr_link *link)
{
	if (link->taken == link->filled || link->taken >= RECV_SIZE) {
		link->filled -= link->taken;
		memmove(link->in, link->in + link->taken, link->filled);
		link->taken = 0;
	}
	tnr_loop_recv(link->loop, &link->recv, link->fd,
		      link->tls ? link->ciphertext : link->in + link->filled,
		      tnr_min(RECV_SIZE, IN_CAPACITY - link->filled));
}

/* Moves all of @source to @spent, whose memory @source then uses again. */
static void refill(struct tnr_buffer *spent, struct tnr_buffer *source)
{
	struct tnr_buffer spare = *spent;

	tnr_buffer_reset(&spare);
	*spent = *source;
	*source = spare;
}

/* Encrypts the next slice of what is queued. Returns what there is to send. */
static struct tnr_buffer *seal(struct tnr_link *link)
{
	size_t size;

	if (link->sealed == link->sealing.size &&
	    (link->sealed || link->out.size)) {
		refill(&link->sealing, &link->out);
		link->sealed = 0;
	}
	size = tnr_min(link->sealing.size - link->sealed, SEAL_SIZE);
	if (size && tnr_tls_established(link->tls)) {
		tnr_link_fail(link,
			      tnr_tls_seal(link->tls,
					   link->sealing.data + link->sealed,
					   size));
		link->sealed += size;
	}
	return tnr_tls_output(link->tls);
}

static void start_send(struct tnr_link *link)
{
	if (link->flown == link->flying.size) {
		struct tnr_buffer *next = link->tls ? seal(link) : &link->out;

		if (!link->flown && !next->size)
			return;
		refill(&link->flying, next);
		link->flown = 0;
	}
	if (link->flying.size)
		tnr_loop_send(link->loop, &link->send, link->fd,
			      link->flying.data + link->flown,
			      tnr_min(link->flying.size - link->flown,
				      CONGESTED_SIZE));
}

void tnr_link_push(struct tnr_link *link)
{
	tnr_loop_reap(link->loop, &link->send);
	if (link->error || link->send.pending)
		return;
	start_send(link);
	tnr_loop_submit(link->loop);
}

void tnr_link_flush(struct tnr_link *link)
{
	if (link->error)
		return;
	if (!link->send.pending)
		start_send(link);
	if (!link->recv.pending && !whole_frame(link) && !link->error)
		start_recv(link);
	tnr_loop_submit(link->loop);
}

static size_t backlog(const struct tnr_link *link)
{
	return link->out.size + (link->sealing.size - link->sealed) +
	       (link->flying.size - link->flown);
}

void tnr_link_secure(struct tnr_link *link, struct tnr_tls *tls,
		     uint64_t deadline)
{
	assert(!link->recv.pending);
	link->tls = tls;
	link->ciphertext = tnr_realloc(NULL, RECV_SIZE);
	refill(tnr_tls_output(tls), &link->out);

	/* Bytes that came in the clear must never pass for protected ones. */
	if (link->taken != link->filled) {
		link->filled = link->taken;
		tnr_link_fail(link, -EPROTO);
		return;
	}

	/* With no input yet, this has a client make its first move. */
	unseal(link, 0);
	while (!tnr_tls_established(tls) && !link->error) {
		uint64_t now = tnr_now();

		tnr_link_flush(link);
		if (now < deadline)
			tnr_loop_run(link->loop, deadline - now);
		else
			tnr_link_fail(link, -ETIMEDOUT);
	}
}

void tnr_link_drain(struct tnr_link *link, uint64_t deadline)
{
	uint64_t now;

	while (backlog(link) && !link->error && (now = tnr_now()) < deadline) {
		tnr_link_flush(link);
		tnr_loop_run(link->loop, deadline - now);
	}
}

bool tnr_link_congested(const struct tnr_link *link)
{
	return backlog(link) > CONGESTED_SIZE;
}

void tnr_link_beat(struct tnr_link *link, uint64_t now, uint64_t patience)
{
	bool spoke = link->seen_sent != link->bytes_sent;

	/* It may be this thread that has not run, and not the peer. */
	if (now > link->heard_at + patience)
		tnr_loop_reap(link->loop, &link->recv);

	/* While we do not read, a peer that does shows that it is there. */
	if (link->seen_received != link->bytes_received ||
	    (spoke && !link->recv.pending))
		link->heard_at = now;
	else if (now > link->heard_at + patience)
		tnr_link_fail(link, -ETIMEDOUT);

	if (spoke)
		link->spoke_at = now;
	else if (now > link->spoke_at + TNR_PING_SECONDS * TNR_SECOND &&
		 !backlog(link))
		tnr_link_send(link, TNR_FRAME_PING, NULL, 0);

	link->seen_sent = link->bytes_sent;
	link->seen_received = link->bytes_received;
}
