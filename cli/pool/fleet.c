// SPDX-License-Identifier: MIT
#include "cli/pool/fleet.h"

#include <stdio.h>

/* Leaves what follows the answer in @frame. */
static bool exchange(struct tnr_server *server,
		     const struct tnr_fleet_request *request,
		     struct tnr_fleet_answer *answer, struct tnr_reader *frame)
{
	uint32_t type;

	tnr_link_send(&server->link, TNR_FRAME_REQUEST, request,
		      sizeof(*request));
	do
		type = tnr_server_next(server, frame);
	while (type == TNR_FRAME_NEWS);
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
