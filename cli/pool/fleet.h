/* SPDX-License-Identifier: MIT */
/* The client's end of uapi/tnr_fleet.h. Nothing here logs. */
#ifndef TNR_POOL_FLEET_H
#define TNR_POOL_FLEET_H

#include "cli/server.h"
#include "uapi/tnr_fleet.h"

/* Its texts are printable ASCII. The arrays lie in @bytes. */
struct tnr_listing {
	struct tnr_fleet_listing head;
	struct tnr_fleet_gpu *gpus;
	struct tnr_fleet_lease *leases;
	struct tnr_fleet_session *sessions;
	uint8_t *bytes;
};

/* Each returns false, with nothing to free, for what breaks the protocol. */
bool tnr_fleet_read_answer(struct tnr_fleet_answer *answer,
			   struct tnr_reader *in);
bool tnr_listing_read(struct tnr_listing *listing, struct tnr_reader *in);
void tnr_listing_free(struct tnr_listing *listing);
/* The lease that has the GPU with this index, or NULL. */
const struct tnr_fleet_lease *
tnr_listing_holder(const struct tnr_listing *listing, uint32_t index);

/* After a failure of one of these, server->why has the reason. */
bool tnr_fleet_ask(struct tnr_server *server,
		   const struct tnr_fleet_request *request,
		   struct tnr_fleet_answer *answer);
bool tnr_fleet_list(struct tnr_server *server, struct tnr_listing *listing);
/* Returns after NEWS, a failure of the link or the @timeout, or once @fd is readable. */
void tnr_fleet_await_news(struct tnr_server *server, int fd, uint64_t timeout);

#endif
