// SPDX-License-Identifier: MIT
/* The ends of leases, on either host. Each decides what a closed one means. */
#include "lib/pages/watch_set.h"

void tnr_lease_renew(struct tnr_watch_set *set, struct tnr_watch *watch,
		     uint64_t expires)
{
	watch->quiet_batches = 0;
	watch->expires = expires;
	set->next_expiry = tnr_min(set->next_expiry, expires);
}

void tnr_lease_close(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	/* Pinned pages have no term, and a fresh one has yet to be delivered. */
	if (!watch->term || watch->fresh || watch->closed)
		return;
	watch->closed = true;
	tnr_watch_array_add(&set->closing, watch);
}

void tnr_lease_reopen(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	struct tnr_watch_array *closing = &set->closing;

	for (size_t i = closing->count; watch->closed;) {
		if (closing->items[--i] != watch)
			continue;
		closing->items[i] = closing->items[--closing->count];
		watch->closed = false;
	}
}

void tnr_lease_expire(struct tnr_watch_set *set, uint64_t now)
{
	uint64_t next = TNR_FOREVER;
	struct tnr_watch *watch;

	if (now < set->next_expiry)
		return;
	for_each_leased(watch, set) {
		if (watch->expires <= now)
			tnr_lease_close(set, watch);
		else
			next = tnr_min(next, watch->expires);
	}
	set->next_expiry = tnr_max(next, now + TNR_EXPIRY_PERIOD);
}

void tnr_lease_charge(struct tnr_watch_set *set)
{
	struct tnr_watch *watch;

	for_each_leased(watch, set) {
		if (watch->moved)
			watch->quiet_batches = 0;
		else if (watch->credit &&
			 ++watch->quiet_batches > watch->credit)
			tnr_lease_close(set, watch);
	}
}
