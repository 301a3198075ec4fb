// SPDX-License-Identifier: MIT
/*
 * When libcuda restores a checkpoint, it registers the same pages again by itself.
 * So the bytes that were last named at each place are kept.
 */
#include "forwarder/preload/memory/named.h"
#include "lib/base/map.h"

tnr_thread_local struct tnr_bytes tnr_registering;

/* struct tnr_bytes by their first page. No two have a page in common. */
static struct tnr_map places;

void tnr_named_init(void)
{
	places = (struct tnr_map){ 0 };
}

static uint64_t page_of(uint64_t address)
{
	return address - address % TNR_PAGE_SIZE;
}

static bool rounds_to(const struct tnr_bytes *bytes,
		      const struct tnr_range *range)
{
	return bytes && page_of(bytes->start) == range->start &&
	       ROUND_UP(bytes->end, TNR_PAGE_SIZE) == range->end;
}

static void keep(const struct tnr_range *range, struct tnr_bytes named)
{
	struct tnr_bytes *bytes;

	while ((bytes = tnr_map_floor(&places, range->end - 1)) &&
	       bytes->end > range->start)
		free(tnr_map_remove(&places, page_of(bytes->start)));
	bytes = tnr_zalloc(sizeof(*bytes));
	*bytes = named;
	tnr_map_put(&places, range->start, bytes);
}

void tnr_named_whole(const struct tnr_range *range, struct tnr_bytes named,
		     bool whole[2])
{
	const struct tnr_bytes *last;

	if (rounds_to(&named, range))
		keep(range, named);
	last = tnr_map_get(&places, range->start);
	whole[0] = rounds_to(last, range) && last->start == range->start;
	whole[1] = rounds_to(last, range) && last->end == range->end;
}
