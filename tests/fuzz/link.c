// SPDX-License-Identifier: MIT
/*
 * Fuzzes a numbered link: its frames and acknowledgements, and the positions at
 * which a peer resumes. Whatever it then sends must be what it was given to send.
 */
#include "lib/link/link.h"
#include "tests/fuzz/require.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* Each step is one of these, and a 16-bit number. */
enum {
	ARRIVE,
	PING,
	SEND,
	RESUME,
	STEPS
};

static struct tnr_link near;
static int peer;
/* All that the link was given, and how far the peer has read. */
static struct tnr_buffer given;
static uint64_t position;

int __wrap_tnr_loop_use_uring(struct tnr_loop *loop tnr_unused)
{
	return -ENOSYS;
}

static void resume(uint64_t wanted, struct tnr_reader early)
{
	const uint64_t kept_from = near.outbox.released;
	struct tnr_link greeter;
	int pair[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	tnr_link_unplug(&near);
	close(peer);
	peer = pair[1];
	tnr_link_init(&greeter, near.loop, pair[0]);
	memcpy(greeter.in, early.next, early.left);
	greeter.filled = early.left;
	REQUIRE(tnr_link_plug(&near, &greeter, wanted) ==
		(wanted >= kept_from && wanted <= near.outbox.end));
	position = wanted;
}

static void send_frame(size_t size)
{
	static uint8_t bytes[UINT16_MAX];
	const size_t start = near.out.size;

	memset(bytes, (int)given.size / 8, size);
	tnr_link_send(&near, TNR_FRAME_WRITE, bytes, size);
	tnr_buffer_put(&given, near.out.data + start, near.out.size - start);
}

static void take_turn(void)
{
	static uint8_t bytes[1 << 17];
	struct tnr_reader frame;
	ssize_t size;

	tnr_link_push(&near);
	tnr_loop_run(near.loop, 0);
	tnr_link_poll(&near);
	while (tnr_link_next(&near, &frame))
		REQUIRE(frame.next + frame.left <= near.in + near.filled);
	while ((size = recv(peer, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0) {
		REQUIRE(tnr_fits(position, size, given.size));
		REQUIRE(!memcmp(bytes, given.data + position, size));
		position += size;
	}
}

static void take_step(struct tnr_reader *in, uint8_t kind, uint16_t number)
{
	const uint64_t offered = given.size + 8 - number;
	const uint64_t ping[] = { 8 | (uint64_t)TNR_FRAME_PING << 32, offered };
	const size_t size = tnr_min(kind / STEPS, in->left);
	const struct tnr_reader bytes = { tnr_reader_take(in, size), size };

	if (kind % STEPS == ARRIVE)
		send(peer, bytes.next, size, MSG_DONTWAIT | MSG_NOSIGNAL);
	else if (kind % STEPS == PING)
		send(peer, ping, sizeof(ping), MSG_DONTWAIT | MSG_NOSIGNAL);
	else if (kind % STEPS == SEND)
		send_frame(number);
	else
		resume(offered, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tnr_reader in = { data, tnr_min(size, 600) };
	const uint8_t *step;

	tnr_link_init(&near, tnr_loop_create(), -1);
	tnr_link_number(&near);
	peer = -1;
	resume(0, (struct tnr_reader){ data, 0 });
	while ((step = tnr_reader_take(&in, 3))) {
		take_step(&in, step[0], step[1] | step[2] << 8);
		take_turn();
	}
	tnr_link_destroy(&near);
	tnr_loop_destroy(near.loop);
	tnr_buffer_free(&given);
	close(peer);
	return 0;
}
