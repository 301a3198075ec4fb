// SPDX-License-Identifier: MIT
/*
 * How long to lease a page. Nothing shows whether a leased page is in use, but
 * a fault soon after its lease ended shows that it was. Each such fault makes
 * the next lease four times as long, so a page in steady use soon faults
 * rarely, and even the slowest thread gets its access in the end.
 */
#include "forwarder/core/memory/private.h"

#define MS_MASK ((1U << 28) - 1)

struct tnr_lease tnr_backoff_lease(struct tnr_backoff *backoff, bool bulk,
				   uint64_t now)
{
	bool quick = !bulk;
	uint32_t since = (now / TNR_MS - backoff->ended_ms) & MS_MASK;
	uint32_t level = backoff->level;

	if (backoff->ended_ms &&
	    since <= (quick ? TNR_QUICK_SOON_MS : TNR_BULK_SOON_MS))
		level++;
	else
		level /= 2;
	level = tnr_min(level, quick ? TNR_QUICK_LEVELS : TNR_BULK_LEVELS);
	backoff->level = level;

	return (struct tnr_lease){ .term = TNR_FIRST_TERM << 2 * level,
				   .credit = quick ? 0 :
						     TNR_FIRST_CREDIT << level,
				   .quick = quick,
				   .hot = level };
}

bool tnr_backoff_ended_after(const struct tnr_backoff *backoff, uint64_t time,
			     uint64_t now)
{
	return backoff->ended_ms && ((now / TNR_MS - backoff->ended_ms) &
				     MS_MASK) < now / TNR_MS - time / TNR_MS;
}

void tnr_backoff_end(struct tnr_backoff *backoff, uint64_t now)
{
	backoff->ended_ms = now / TNR_MS & MS_MASK;
}
