// SPDX-License-Identifier: MIT
#include "cli/pool/telling.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define PERIOD (30 * TNR_SECOND)

char *tnr_telling_wish(const struct tnr_bids *all)
{
	const struct tnr_fleet_request *request = &all->request;

	return tnr_format("%u GPU%s%s%s", request->count,
			  request->count == 1 ? "" : "s",
			  *request->type ? " of type " : "", request->type);
}

static void tell_host(struct tnr_telling *telling, const struct tnr_bids *all,
		      size_t index)
{
	const struct tnr_bid *bid = &all->bids[index];

	if (!strcmp(telling->told[index], bid->why))
		return;
	tnr_copy_text(telling->told[index], bid->why);
	if (bid->status == TNR_BID_PASSED)
		tnr_log(TNR_PASSED_OVER, bid->address, bid->why);
	else if (*bid->why)
		tnr_log("%s: %s", bid->address, bid->why);
}

void tnr_tell_wait(struct tnr_telling *telling, const struct tnr_bids *all,
		   bool waits)
{
	tnr_scoped char *wish = tnr_telling_wish(all);

	if (telling->at && tnr_now() < telling->at + PERIOD)
		return;
	if (!telling->at && waits)
		tnr_log("waiting for %s", wish);
	telling->at = tnr_now();
	for (size_t i = 0; i < all->count; i++)
		tell_host(telling, all, i);
}

void tnr_tell_grant(struct tnr_telling *telling, const struct tnr_bids *all)
{
	tnr_scoped char *wish = tnr_telling_wish(all);

	for (size_t i = 0; i < all->count; i++)
		if (all->bids[i].status == TNR_BID_PASSED)
			tell_host(telling, all, i);
		else
			*telling->told[i] = '\0';
	if (telling->at)
		tnr_log("got %s on %s", wish, all->granted->address);
	telling->at = 0;
}
