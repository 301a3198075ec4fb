/* SPDX-License-Identifier: MIT */
/* What a holder tells the user while it waits. All is called under the bids' lock. */
#ifndef TNR_POOL_TELLING_H
#define TNR_POOL_TELLING_H

#include "cli/pool/bids.h"

/* Starts zeroed. */
struct tnr_telling {
	/* When it last said what it waits for; 0 while it does not wait. */
	uint64_t at;
	/* Of each host. Only a change is told. */
	char told[TNR_MAX_SERVERS][TNR_REASON_SIZE];
};

/* Such as "2 GPUs of type H100", to be freed. */
char *tnr_telling_wish(const struct tnr_bids *all);
/* Each host's answer, now and then. Unless it @waits, it is about to give up. */
void tnr_tell_wait(struct tnr_telling *telling, const struct tnr_bids *all,
		   bool waits);
void tnr_tell_grant(struct tnr_telling *telling, const struct tnr_bids *all);

#endif
