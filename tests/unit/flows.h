/* SPDX-License-Identifier: MIT */
/* Flows for a link under test, over socket pairs. */
#ifndef TNR_TESTS_FLOWS_H
#define TNR_TESTS_FLOWS_H

#include "lib/link/link.h"
#include "lib/link/tls.h"

#define FLOWS 3

static const struct tnr_key psk = { { 1 } };

static inline void await_type(struct tnr_link *link, uint32_t wanted)
{
	struct tnr_reader frame;

	while (tnr_link_next(link, &frame) != wanted && !link->error)
		tnr_link_wait(link, TNR_FOREVER);
}

/* @context is the socket, doubled, and 1 more for TLS. */
static inline int greet(void *context, struct tnr_tls **tls)
{
	struct tnr_link link;
	int result;

	tnr_link_init(&link, tnr_loop_create(), (int)((long)context / 2));
	if ((long)context % 2) {
		await_type(&link, TNR_FRAME_START_TLS);
		tnr_link_secure(&link, tnr_tls_create(TNR_TLS_CLIENT, &psk),
				TNR_FOREVER);
	}
	await_type(&link, TNR_FRAME_JOINED);
	result = link.error;
	if (result)
		tnr_link_destroy(&link);
	else
		result = tnr_link_give_up(&link, tls);
	tnr_loop_destroy(link.loop);
	return result;
}

static inline void add_flow(struct tnr_link *link, enum tnr_tls_role role,
			    int fd)
{
	if (role == TNR_TLS_CLIENT)
		tnr_flows_dial(tnr_link_flows(link), greet,
			       (void *)(2L * fd + !!link->tls));
	else
		tnr_flows_accept(tnr_link_flows(link), fd,
				 link->tls ? tnr_tls_create(role, &psk) : NULL);
}

#endif
