// SPDX-License-Identifier: MIT
#include "cli/pool/fleet.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

/* Leaves what follows the answer in @frame. */
static bool exchange(struct tnr_server *server,
		     const struct tnr_fleet_request *request,
		     struct tnr_fleet_answer *answer, struct tnr_reader *frame)
{
	uint32_t type;

	tnr_link_send(&server->link, TNR_FRAME_REQUEST, request,
		      sizeof(*request));
	while ((type = tnr_server_next(server, frame)) == TNR_FRAME_NEWS)
		;
	if (type == TNR_FRAME_ANSWER && tnr_fleet_read_answer(answer, frame))
		return true;
	if (type)
		strcpy(server->why, "the server broke the protocol");
	return false;
}

bool tnr_fleet_ask(struct tnr_server *server,
		   const struct tnr_fleet_request *request,
		   struct tnr_fleet_answer *answer)
{
	struct tnr_reader frame;

	return exchange(server, request, answer, &frame);
}

bool tnr_fleet_list(struct tnr_server *server, struct tnr_listing *listing)
{
	static const struct tnr_fleet_request request = {
		.verb = TNR_FLEET_LIST
	};
	struct tnr_fleet_answer answer;
	struct tnr_reader frame;

	if (!exchange(server, &request, &answer, &frame))
		return false;
	if (tnr_listing_read(listing, &frame))
		return true;
	snprintf(server->why, sizeof(server->why), "%s",
		 *answer.why ? answer.why : "the server gives no listing");
	return false;
}

static void ignore(struct tnr_op *op tnr_unused, int events tnr_unused)
{
}

void tnr_fleet_await_news(struct tnr_server *server, int fd, uint64_t timeout)
{
	const uint64_t deadline = tnr_now() + timeout;
	struct tnr_link *link = &server->link;
	struct tnr_op readable = { .done = ignore };
	struct tnr_reader frame;
	uint32_t type = 0;
	uint64_t now;

	tnr_loop_poll(link->loop, &readable, fd, POLLIN);
	while (readable.pending && !(type = tnr_link_next(link, &frame)) &&
	       !link->error && (now = tnr_now()) < deadline) {
		tnr_link_beat(link, now,
			      TNR_CLIENT_PATIENCE_SECONDS * TNR_SECOND);
		tnr_link_flush(link);
		tnr_loop_run(link->loop, tnr_min(deadline - now, TNR_SECOND));
	}
	tnr_loop_cancel(link->loop, &readable);
	if (type && type != TNR_FRAME_NEWS)
		tnr_link_fail(link, -ESHUTDOWN);
}
