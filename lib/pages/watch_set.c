// SPDX-License-Identifier: MIT
#include "lib/pages/watch_set.h"
#include "lib/pages/patch.h"

#include <assert.h>
#include <stdlib.h>

void tnr_watch_set_init(struct tnr_watch_set *set)
{
	memset(set, 0, sizeof(*set));
	tnr_helpers_init(&set->helpers);
	set->next_expiry = TNR_FOREVER;
	for (int lane = 0; lane < TNR_LANES; lane++)
		TAILQ_INIT(&set->lanes[lane]);
}

void tnr_watch_set_free(struct tnr_watch_set *set)
{
	tnr_watch_pool_free(&set->pool);
	tnr_helpers_destroy(&set->helpers);
	free(set->unfilled.items);
	free(set->others.items);
	free(set->waiting.items);
	free(set->moved.items);
	free(set->restless.items);
	free(set->closing.items);
}

struct tnr_watch *tnr_watch_set_add(struct tnr_watch_set *set,
				    enum tnr_lane lane, uint8_t *live,
				    bool zero)
{
	struct tnr_watch *watch = tnr_watch_take(&set->pool);

	watch->live = live;
	watch->lane = lane;
	watch->skipped = set->pass;
	watch->expires = TNR_FOREVER;
	if (zero)
		memset(watch->twin, 0, TNR_PAGE_SIZE);
	else if (lane != TNR_LANE_BARE)
		tnr_watch_array_add(&set->unfilled, watch);
	TAILQ_INSERT_TAIL(&set->lanes[lane], watch, entry);
	set->counts[lane]++;
	return watch;
}

static void for_each_watch(struct tnr_watch_set *set, tnr_task *task,
			   struct tnr_watch *const *watches, size_t count)
{
	if (count)
		tnr_helpers_run(&set->helpers, task, (void *)watches, count,
				watches[0]->live);
}

static void fill_one(void *context, size_t index)
{
	const struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	tnr_page->copy(watch->twin, watch->live);
}

void tnr_watch_set_fill(struct tnr_watch_set *set)
{
	for_each_watch(set, fill_one, set->unfilled.items, set->unfilled.count);
	set->unfilled.count = 0;
}

void tnr_watch_set_clothe(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	TAILQ_REMOVE(&set->lanes[TNR_LANE_BARE], watch, entry);
	set->counts[TNR_LANE_BARE]--;
	watch->lane = TNR_LANE_BULK;
	TAILQ_INSERT_TAIL(&set->lanes[TNR_LANE_BULK], watch, entry);
	set->counts[TNR_LANE_BULK]++;
	tnr_watch_array_add(&set->unfilled, watch);
}

void tnr_watch_set_remove(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	assert(!watch->moved && !set->unfilled.count);
	tnr_lease_reopen(set, watch);
	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (set->lively[i] == watch)
			set->lively[i] = NULL;
	TAILQ_REMOVE(&set->lanes[watch->lane], watch, entry);
	set->counts[watch->lane]--;
	tnr_watch_give(&set->pool, watch);
}

static int scanned_lanes(const struct tnr_watch_set *set)
{
	return set->skip_pinned ? TNR_LANE_PINNED : TNR_LANES;
}

size_t tnr_watch_set_count(const struct tnr_watch_set *set)
{
	size_t count = 0;

	for (int lane = 0; lane < scanned_lanes(set); lane++)
		count += set->counts[lane];
	return count;
}

static void make_lively(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (set->lively[i] == watch)
			return;
	set->lively[set->next_lively++ % TNR_LIVELY_PAGES] = watch;
}

void tnr_watch_set_touch(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	if (watch->moved)
		return;
	watch->moved = true;
	tnr_watch_array_add(&set->moved, watch);
	if (watch->lane == TNR_LANE_QUICK && !watch->flagless)
		make_lively(set, watch);
}

void tnr_watch_set_touch_whole(struct tnr_watch_set *set,
			       struct tnr_watch *watch)
{
	watch->changes->lines = UINT64_MAX;
	watch->changes->partial = 0;
	tnr_watch_set_touch(set, watch);
}

void tnr_watch_set_suspect(struct tnr_watch_set *set, struct tnr_watch *watch)
{
	watch->unread = true;
	tnr_watch_set_touch(set, watch);
}

static void scan_one(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	if (!tnr_page->equal(watch->live, watch->twin) &&
	    tnr_page->diff(watch->live, watch->twin, watch->changes))
		watch->changed = true;
}

/* Moves the pages that have changed to the front, and returns how many. */
static size_t scan(struct tnr_watch_set *set, struct tnr_watch **watches,
		   size_t count)
{
	size_t changed = 0;

	for_each_watch(set, scan_one, watches, count);
	for (size_t i = 0; i < count; i++) {
		if (!watches[i]->changed)
			continue;
		watches[i]->changed = false;
		tnr_watch_set_touch(set, watches[i]);
		watches[changed++] = watches[i];
	}
	return changed;
}

bool tnr_watch_set_poll(struct tnr_watch_set *set)
{
	struct tnr_watch *watches[TNR_LIVELY_PAGES + TNR_POLLED_IN_TURN];
	size_t count = 0;

	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (set->lively[i])
			watches[count++] = set->lively[i];
	if (scan(set, watches, count))
		return true;

	count = 0;
	for (size_t i = 0;
	     i < tnr_min(TNR_POLLED_IN_TURN, set->counts[TNR_LANE_QUICK]);
	     i++) {
		struct tnr_watch *next =
			TAILQ_FIRST(&set->lanes[TNR_LANE_QUICK]);

		TAILQ_REMOVE(&set->lanes[TNR_LANE_QUICK], next, entry);
		TAILQ_INSERT_TAIL(&set->lanes[TNR_LANE_QUICK], next, entry);
		if (!next->flagless)
			watches[count++] = next;
	}
	return scan(set, watches, count);
}

/* Nothing can write a closed page, and nothing depends on a flagless one. */
static bool can_wait(const struct tnr_watch *watch)
{
	return watch->flagless || watch->closed || watch->lane == TNR_LANE_BARE;
}

static void make_all_moved_restless(struct tnr_watch_set *set)
{
	set->restless.count = 0;
	for (size_t i = 0; i < set->moved.count; i++) {
		struct tnr_watch *watch = set->moved.items[i];

		watch->restless = false;
		if (!can_wait(watch))
			tnr_watch_array_add(&set->restless, watch);
	}
}

/*
 * Rescans the restless pages until one pass finds them all still. Those are
 * then consistent with each other, and skip the pass over the rest
 * that must follow. A word that never stops for as long as that pass takes is
 * thus no obstacle. Of many pages, each pass keeps only those that moved again.
 */
static void rescan(struct tnr_watch_set *set)
{
	struct tnr_watch_array *restless = &set->restless;
	bool together = set->moved.count <= TNR_RESCANNED_TOGETHER;
	size_t budget, moving;

	if (together)
		make_all_moved_restless(set);
	budget = TNR_RESCAN_BUDGET + 3 * restless->count;

	do {
		budget -= restless->count;
		moving = scan(set, restless->items, restless->count);
		if (moving && together && budget >= set->moved.count)
			make_all_moved_restless(set);
		else if (moving)
			restless->count = moving;
	} while (moving && budget >= restless->count);

	set->pass++;
	for (size_t i = 0; i < restless->count; i++)
		restless->items[i]->skipped = set->pass;
	restless->count = moving;
}

/* Makes restless those that have changed, and counts them. */
static size_t scan_others(struct tnr_watch_set *set)
{
	struct tnr_watch_array *others = &set->others;
	struct tnr_watch *watch;
	size_t changed;

	others->count = set->waiting.count = 0;
	for (int lane = TNR_LANE_QUICK; lane < scanned_lanes(set); lane++) {
		TAILQ_FOREACH(watch, &set->lanes[lane], entry) {
			if (can_wait(watch))
				tnr_watch_array_add(&set->waiting, watch);
			else if (watch->skipped != set->pass)
				tnr_watch_array_add(others, watch);
		}
	}

	/* Streaming loads of a BAR are not ordered like the others. */
	__builtin_ia32_mfence();
	changed = scan(set, others->items, others->count);
	for (size_t i = 0; i < changed; i++)
		tnr_watch_array_add(&set->restless, others->items[i]);
	return changed;
}

bool tnr_watch_set_snapshot(struct tnr_watch_set *set)
{
	struct tnr_watch_array *restless = &set->restless;

	make_all_moved_restless(set);
	for (int round = 0; round < TNR_SNAPSHOT_ROUNDS; round++) {
		rescan(set);
		scan_others(set);
		if (!restless->count)
			break;
	}

	for (size_t i = 0; i < restless->count; i++)
		restless->items[i]->restless = true;
	return !restless->count;
}

bool tnr_watch_set_snapshot_from(struct tnr_watch_set *set,
				 const uint8_t *copies)
{
	set->pass++;
	for (size_t i = 0; i < set->restless.count; i++) {
		struct tnr_watch *watch = set->restless.items[i];

		tnr_page->diff(copies + i * TNR_PAGE_SIZE, watch->twin,
			       watch->changes);
		watch->skipped = set->pass;
	}
	return !scan_others(set);
}

static void glance_at_one(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	if (!tnr_page->equal(watch->live, watch->twin))
		watch->unread = true;
}

static void read_one(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	if (!watch->unread)
		return;
	tnr_page->diff(watch->live, watch->twin, watch->changes);
	watch->unread = false;
}

void tnr_watch_set_complete(struct tnr_watch_set *set)
{
	struct tnr_watch_array *waiting = &set->waiting;
	struct tnr_watch **items = waiting->items;
	size_t changed = 0;

	__builtin_ia32_mfence();
	for (size_t first = 0, end; first < waiting->count; first = end) {
		end = tnr_watch_run_end(waiting, first, SIZE_MAX);
		for_each_watch(set, glance_at_one, items + first, end - first);
	}
	for (size_t i = 0; i < waiting->count; i++) {
		if (!items[i]->unread)
			continue;
		tnr_watch_set_touch(set, items[i]);
		/* Its twin goes out whole, and not as a patch. */
		if (items[i]->fresh)
			read_one(items, i);
		else
			items[changed++] = items[i];
	}
	if (changed < TNR_UNREAD_FROM)
		for_each_watch(set, read_one, items, changed);
	waiting->count = 0;
}

struct encoding {
	struct tnr_watch *const *run;
	uint8_t *start;
	size_t offsets[TNR_MAX_FRAME_PAGES];
};

static void encode_one(void *context, size_t index)
{
	const struct encoding *encoding = context;
	const struct tnr_watch *watch = encoding->run[index];

	tnr_patch_encode(encoding->start + encoding->offsets[index],
			 watch->changes, tnr_watch_content(watch));
}

void tnr_watch_set_send(struct tnr_watch_set *set, struct tnr_link *link,
			uint32_t type, struct tnr_watch *const *run,
			size_t count, uint32_t region, uint32_t ack)
{
	struct tnr_wire_pages head = { region, run[0]->page, count, ack };
	struct encoding encoding;
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		if (run[i]->unread)
			for_each_watch(set, read_one, run + i, count - i);
	for (size_t i = 0; i < count; i++) {
		encoding.offsets[i] = size;
		size += tnr_patch_size(run[i]->changes);
	}
	tnr_link_begin(link, type, &head, sizeof(head));
	encoding.run = run;
	encoding.start = tnr_buffer_reserve(&link->out, size);
	tnr_helpers_run(&set->helpers, encode_one, &encoding, count,
			run[0]->live);
	link->out.size += size;
	tnr_link_end(link);
	if (count == TNR_MAX_FRAME_PAGES)
		tnr_link_push(link);
}

void tnr_watch_set_clear(struct tnr_watch_set *set)
{
	for (size_t i = 0; i < set->moved.count; i++) {
		struct tnr_watch *watch = set->moved.items[i];

		watch->changes->lines = watch->changes->partial = 0;
		watch->moved = watch->restless = watch->unread = false;
	}
	set->moved.count = 0;
}
