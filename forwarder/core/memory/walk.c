// SPDX-License-Identifier: MIT
/*
 * Foreseeing faults. Those that follow one another, upwards, downwards or with a
 * stride, make a walk. It gets windows of pages, each larger than the last.
 */
#include "forwarder/core/memory/private.h"

static const uint32_t window_steps[] = { 1, 4, 16, 64, 128, TNR_LONGEST_WINDOW };

#define LAST_ORDER (ARRAY_SIZE(window_steps) - 1)
/* Video memory reads at a few MB/s. */
#define LAST_DEVICE_ORDER 1

static bool is_recent(const struct tnr_region *region,
		      const struct tnr_walk *walk, bool write)
{
	const struct tnr_connection *connection = region->regions->connection;
	uint64_t patience = walk->direction ? TNR_WALK_TIME :
					      TNR_WALK_START_TIME;

	return walk->region == region->id && walk->write == write &&
	       connection->now <=
		       walk->moved_at + patience +
			       TNR_TERM_ROUND_TRIPS * connection->round_trip;
}

static double step_of(const struct tnr_walk *walk)
{
	return walk->strided ? (double)(walk->page - walk->origin) /
				       (double)walk->steps :
			       walk->direction;
}

static int64_t nearest(double value)
{
	return (int64_t)(value < 0 ? value - 0.5 : value + 0.5);
}

static bool continue_dense(struct tnr_walk *walk, int64_t page)
{
	int64_t distance = (page - walk->page) * walk->direction;

	if (distance < 0 || distance >= walk->granted + TNR_DENSE_STEP)
		return false;
	/* A page that was granted has been lost: the window was too long. */
	if (distance < walk->granted)
		walk->order -= walk->order > 0;
	else if (walk->granted >= window_steps[walk->order])
		walk->order += walk->order < LAST_ORDER;
	return true;
}

static bool continue_strided(struct tnr_walk *walk, int64_t page)
{
	double step = step_of(walk);
	int64_t steps = nearest((double)(page - walk->page) / step);
	int64_t error = page - walk->page - nearest((double)steps * step);

	if (steps < 1 || steps > walk->granted + 1 || labs(error) > 2)
		return false;
	walk->steps += steps;
	walk->uneven |= error != 0;
	walk->order += walk->order < LAST_ORDER;
	return true;
}

/* Two faults on adjacent pages start a walk, and so do three that are in step. */
static bool start(const struct tnr_region *region, struct tnr_walk *last,
		  int64_t page)
{
	const struct tnr_walk *walks = region->regions->walks;
	int64_t step = page - last->page;
	bool dense = labs(step) <= TNR_DENSE_STEP;
	const struct tnr_walk *first = labs(step) == 1 ? last : NULL;

	for (const struct tnr_walk *walk = walks;
	     step && !first && walk < walks + TNR_WALKS; walk++) {
		int64_t before = last->page - walk->page;

		if (!walk->direction && is_recent(region, walk, last->write) &&
		    walk->moved_at <= last->moved_at && before * step > 0 &&
		    labs(before - step) <= 1)
			first = walk;
	}
	if (!first)
		return false;
	last->uneven = page - last->page != last->page - first->page;
	last->origin = first->page;
	last->direction = step > 0 ? 1 : -1;
	last->strided = !dense;
	last->steps = 2;
	last->order = 1;
	return true;
}

static struct tnr_walk *find(struct tnr_region *region, int64_t page,
			     bool write)
{
	struct tnr_walk *walks = region->regions->walks, *walk;

	/* libcuda uses these in turn, but each for a long time. */
	if (region->kind == TNR_KIND_COUNTERS)
		return NULL;
	for (walk = walks; walk < walks + TNR_WALKS; walk++)
		if (walk->direction && is_recent(region, walk, write) &&
		    (walk->strided ? continue_strided(walk, page) :
				     continue_dense(walk, page)))
			return walk;
	for (walk = walks; walk < walks + TNR_WALKS; walk++)
		if (!walk->direction && is_recent(region, walk, write) &&
		    start(region, walk, page))
			return walk;
	return NULL;
}

/* A buffer that is filled again and again need not earn its windows each time. */
static bool was_filled(const struct tnr_region *region, uint32_t page)
{
	if (!region->anonymous || region->pages - page < TNR_FILLED_PAGES)
		return false;
	for (uint32_t i = 0; i < TNR_FILLED_PAGES; i++)
		if (!region->states[page + i].filled)
			return false;
	return true;
}

struct tnr_walk *tnr_walk_follow(struct tnr_region *region, uint32_t page,
				 bool write)
{
	struct tnr_regions *regions = region->regions;
	struct tnr_walk *walk = find(region, page, write);
	uint64_t now = regions->connection->now;

	if (!walk) {
		walk = regions->walks;
		for (int i = 1; i < TNR_WALKS; i++)
			if (regions->walks[i].moved_at < walk->moved_at)
				walk = &regions->walks[i];
		*walk = (struct tnr_walk){ region->id, write, page,
					   .began_at = now, .moved_at = now };
		if (write && was_filled(region, page)) {
			walk->direction = 1;
			walk->order = LAST_ORDER;
		}
	}
	walk->page = page;
	walk->granted = 0;
	walk->longest = walk->order == LAST_ORDER ? walk->longest + 1 : 0;
	walk->window_time = now - walk->moved_at;
	walk->moved_at = now;
	return walk;
}

/* An uneven step is known well enough for half as many as it was measured over. */
static uint32_t reach(const struct tnr_walk *walk)
{
	return walk->strided && walk->uneven ? walk->steps / 2 + 1 : UINT32_MAX;
}

static void set_order(const struct tnr_region *region,
		      const struct tnr_walk *walk, struct tnr_window *window,
		      uint32_t order)
{
	window->order =
		tnr_min(order, region->device ? LAST_DEVICE_ORDER : LAST_ORDER);
	window->count = tnr_min(window_steps[window->order], reach(walk));
}

struct tnr_window tnr_walk_window(const struct tnr_region *region,
				  const struct tnr_walk *walk)
{
	struct tnr_window window = { .page = walk->page,
				     .step = step_of(walk),
				     .margin = walk->strided && walk->uneven,
				     .strided = walk->strided };

	set_order(region, walk, &window, walk->order);
	return window;
}

bool tnr_window_advance(const struct tnr_region *region,
			const struct tnr_walk *walk, struct tnr_window *window)
{
	window->page += nearest(window->count * window->step);
	set_order(region, walk, window, window->order + 1);
	return (double)(window->page - walk->page) / window->step +
		       window->count <=
	       2.0 * reach(walk) + 1;
}

uint32_t tnr_window_parts(const struct tnr_window *window)
{
	return window->strided ? window->count : 1;
}

struct tnr_span tnr_window_part(const struct tnr_region *region,
				const struct tnr_window *window, uint32_t index)
{
	int64_t page = window->page + nearest(index * window->step);

	if (window->strided)
		return tnr_region_span(region, page - window->margin,
				       page + window->margin + 1);
	if (window->step < 0)
		page -= window->count - 1;
	return tnr_region_span(region, page, page + window->count);
}
