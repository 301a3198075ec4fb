/* SPDX-License-Identifier: MIT */
/* A listing as JSON. The text is made from that, so the two agree. */
#ifndef TNR_POOL_SHOW_H
#define TNR_POOL_SHOW_H

#include "cli/json.h"
#include "cli/pool/fleet.h"

/* With an empty @listing, for a host that gave none: "down" or "draining". */
json_t *tnr_show_host(const char *server, const char *driver,
		      const struct tnr_listing *listing, const char *why);
json_t *tnr_show_sessions(const struct tnr_listing *listing);
/* The UUIDs of a set of its GPUs. */
json_t *tnr_show_uuids(const struct tnr_listing *listing, uint32_t gpus);

void tnr_print_host(const json_t *host);
void tnr_print_sessions(const json_t *sessions);

#endif
