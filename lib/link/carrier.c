// SPDX-License-Identifier: MIT
#include "lib/link/carrier.h"
#include "lib/link/tls.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

static size_t fail(struct tnr_carrier *carrier, int error)
{
	if (error != -EAGAIN && error != -EINTR && !carrier->error)
		carrier->error = error;
	return 0;
}

static size_t send_some(struct tnr_carrier *carrier, struct tnr_reader *bytes,
			int flags)
{
	const size_t wanted = tnr_min(bytes->left, 2 * TNR_STREAM_STEP);
	ssize_t size = wanted ? send(carrier->fd, bytes->next, wanted,
				     flags | MSG_DONTWAIT | MSG_NOSIGNAL) :
				0;

	carrier->awaits_room = size < 0;
	if (size <= 0)
		return size ? fail(carrier, -errno) : 0;
	tnr_reader_take(bytes, size);
	carrier->traffic->sent += size;
	return size;
}

static size_t seal(struct tnr_carrier *carrier, struct tnr_reader *bytes)
{
	const size_t size = tnr_min(bytes->left, TNR_FLOW_SLICE);

	if (!size || !tnr_tls_established(carrier->tls))
		return 0;
	fail(carrier,
	     tnr_tls_seal(carrier->tls, tnr_reader_take(bytes, size), size));
	return size;
}

size_t tnr_carrier_write(struct tnr_carrier *carrier, struct tnr_reader *bytes,
			 bool more)
{
	struct tnr_buffer *sealed = &carrier->sealed;

	if (!carrier->tls)
		return send_some(carrier, bytes, more ? MSG_MORE : 0);
	if (!carrier->flying.left) {
		const size_t size = seal(carrier, bytes);

		if (size && more)
			return size;
		/* Reading may add to the output, and so move it. */
		tnr_buffer_refill(sealed, tnr_tls_output(carrier->tls));
		carrier->flying =
			(struct tnr_reader){ sealed->data, sealed->size };
	}
	return send_some(carrier, &carrier->flying, 0);
}

static size_t receive(struct tnr_carrier *carrier, void *data, size_t room)
{
	ssize_t size = recv(carrier->fd, data, room, MSG_DONTWAIT);

	carrier->awaits_bytes = size < 0;
	if (size <= 0)
		return fail(carrier, size ? -errno : -ESHUTDOWN);
	carrier->traffic->received += size;
	return size;
}

size_t tnr_carrier_read(struct tnr_carrier *carrier, void *data, size_t room)
{
	uint8_t *ciphertext;
	ssize_t size;

	if (!carrier->tls)
		return receive(carrier, data, room);
	carrier->awaits_bytes = false;
	while (!(size = tnr_tls_read(carrier->tls, data, room))) {
		ciphertext =
			tnr_buffer_reserve(&carrier->received, TNR_STREAM_STEP);
		size = (ssize_t)receive(carrier, ciphertext, TNR_STREAM_STEP);
		if (!size)
			break;
		tnr_tls_feed(carrier->tls,
			     (struct tnr_reader){ ciphertext, size });
	}
	return size < 0 ? fail(carrier, (int)size) : (size_t)size;
}

void tnr_carrier_close(struct tnr_carrier *carrier)
{
	if (carrier->fd >= 0)
		close(carrier->fd);
	if (carrier->tls)
		tnr_tls_destroy(carrier->tls);
	tnr_buffer_free(&carrier->sealed);
	tnr_buffer_free(&carrier->received);
}
