// SPDX-License-Identifier: MIT
/*
 * Fuzzes what a flow and its link receive: parcels, their frames, and SKIPs. The
 * input is a script for a peer that is honest unless it is told to flip a byte.
 */
#include "lib/link/link.h"
#include "tests/fuzz/require.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_TYPE 0x1000

enum {
	ON_LINK,
	ON_FLOW,
	FLIP,
	STEPS
};

struct peer {
	struct tnr_buffer link, flow;
	uint64_t position, diverted;
	uint32_t frames;
	bool lies;
};

int __wrap_tnr_loop_use_uring(struct tnr_loop *loop tnr_unused)
{
	return -ENOSYS;
}

static void put_frame(struct peer *peer, struct tnr_buffer *out, uint8_t size)
{
	static const uint8_t zeros[256];
	const struct tnr_frame frame = { size, FIRST_TYPE + peer->frames++ };

	tnr_buffer_put(out, &frame, sizeof(frame));
	tnr_buffer_put(out, zeros, ROUND_UP(size, 8));
	peer->position += tnr_frame_length(&frame);
}

static void take_step(struct peer *peer, const uint8_t step[3])
{
	const size_t length = sizeof(struct tnr_frame) + ROUND_UP(step[1], 8);
	const struct tnr_wire_parcel parcel = {
		{ 8 + length, TNR_FRAME_PARCEL }, peer->position
	};
	const struct tnr_wire_skip skip = { { 8, TNR_FRAME_SKIP },
					    peer->diverted };
	struct tnr_buffer *flipped = step[0] & 0x80 ? &peer->flow : &peer->link;

	if (step[0] % STEPS == ON_FLOW) {
		tnr_buffer_put(&peer->flow, &parcel, sizeof(parcel));
		put_frame(peer, &peer->flow, step[1]);
		peer->diverted += length;
	} else if (step[0] % STEPS == ON_LINK) {
		if (peer->diverted)
			tnr_buffer_put(&peer->link, &skip, sizeof(skip));
		peer->diverted = 0;
		put_frame(peer, &peer->link, step[1]);
	} else if (step[1] < flipped->size) {
		flipped->data[flipped->size - 1 - step[1]] ^= step[2];
		peer->lies = true;
	}
}

/* A liar's frames may never come, so it gets only a moment. */
static void receive_all(struct tnr_link *link, const struct peer *peer)
{
	struct tnr_buffer kept = { 0 };
	struct tnr_reader frame;
	uint32_t received = 0, type;

	for (int naps = 0; received < peer->frames && !link->error &&
			   (!peer->lies || naps < 3);
	     naps++) {
		tnr_link_flush(link);
		tnr_loop_run(link->loop, 100 * TNR_US);
		while ((type = tnr_link_next(link, &frame))) {
			REQUIRE(peer->lies || type == FIRST_TYPE + received);
			received++;
			kept.size = 0;
			tnr_link_keep(link, &frame, &kept);
			REQUIRE(!frame.left || tnr_fits(frame.next - kept.data,
							frame.left, kept.size));
		}
	}
	REQUIRE(peer->lies || received == peer->frames);
	tnr_buffer_free(&kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct tnr_wire_parcel joined = { { 8, TNR_FRAME_JOINED }, 0 };
	struct tnr_reader in = { data, tnr_min(size, 120) };
	struct peer peer = { 0 };
	struct tnr_link link;
	const uint8_t *step;
	int pairs[2][2];

	tnr_buffer_put(&peer.flow, &joined, sizeof(joined));
	while ((step = tnr_reader_take(&in, 3)))
		take_step(&peer, step);
	for (int i = 0; i < 2; i++) {
		const struct tnr_buffer *bytes = i ? &peer.flow : &peer.link;

		REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]));
		send(pairs[i][1], bytes->data, bytes->size, 0);
	}
	tnr_link_init(&link, tnr_loop_create(), pairs[0][0]);
	tnr_link_number(&link);
	tnr_flows_accept(tnr_link_flows(&link), pairs[1][0], NULL);
	receive_all(&link, &peer);

	tnr_link_destroy(&link);
	tnr_loop_destroy(link.loop);
	close(pairs[0][1]);
	close(pairs[1][1]);
	tnr_buffer_free(&peer.link);
	tnr_buffer_free(&peer.flow);
	return 0;
}
