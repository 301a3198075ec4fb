/* SPDX-License-Identifier: MIT */
/*
 * Calls that cannot fail, and so need not be waited for. cudaFree() starts with one:
 * it takes back a registration that only ever was an entry in a list of the driver's.
 */
#ifndef TNR_CORE_POST_H
#define TNR_CORE_POST_H

#include "forwarder/core/rm/rm.h"

/* Starts zeroed. */
struct tnr_posts {
	/* By client and memory: the object with which that is registered. */
	struct tnr_map video;
};

/* For each call that has succeeded. */
void tnr_post_note(struct tnr_posts *posts,
		   const struct tnr_exchange *exchange);
/* Sends the call, and returns true, if its answer would equal its question. */
bool tnr_post_send(struct tnr_posts *posts, struct tnr_link *link,
		   const struct tnr_object_tree *objects,
		   const struct tnr_exchange *exchange);
void tnr_post_free(struct tnr_posts *posts);

#endif
