// SPDX-License-Identifier: MIT
/*
 * How long to lease a page. Nothing shows whether a leased page is in use, but
 * a fault soon after its lease ended shows that it was. Each such fault makes
 * the next lease four times as long, so a page in steady use soon faults
 * rarely, and even the slowest thread gets its access in the end.
 */
#include "forwarder/core/memory/region.h"

#define FIRST_TERM (8 * TNR_MS)
#define FIRST_CREDIT 16

/* Many pages cost more to watch: they warm up less easily, and less far. */
#define QUICK_SOON_MS 250
#define BULK_SOON_MS 20
#define QUICK_LEVELS 5
#define BULK_LEVELS 2

#define MS_MASK ((1U << 28) - 1)

struct tnr_lease tnr_backoff_lease(struct tnr_backoff *backoff, bool bulk,
				   uint64_t now)
{
	bool quick = !bulk;
	uint32_t since = (now / TNR_MS - backoff->ended_ms) & MS_MASK;
	uint32_t level = backoff->level;

	if (backoff->ended_ms &&
	    since <= (quick ? QUICK_SOON_MS : BULK_SOON_MS))
		level++;
	else
		level /= 2;
	level = tnr_min(level, quick ? QUICK_LEVELS : BULK_LEVELS);
	backoff->level = level;

	return (struct tnr_lease){ .term = FIRST_TERM << 2 * level,
				   .credit = quick ? 0 : FIRST_CREDIT << level,
				   .quick = quick,
				   .hot = level };
}

void tnr_backoff_end(struct tnr_backoff *backoff, uint64_t now)
{
	backoff->ended_ms = now / TNR_MS & MS_MASK;
}
