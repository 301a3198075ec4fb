// SPDX-License-Identifier: MIT
#include "lib/pages/watch_set.h"
#include "lib/pages/patch.h"

#include <assert.h>
#include <stdlib.h>

/* Quick pages that are not lively take turns, this many in each poll. */
#define POLLED_IN_TURN 2
/* A lively page with more hot lines than this is always compared whole. */
#define HOT_LINES 4

#define SETTLE_ROUNDS 4
/* Pinned pages cannot be stopped, so with few pages it is worth waiting. */
#define PATIENT_ROUNDS 64
#define FEW_PAGES 128
/* So few moved pages are chased together. */
#define CHASED_TOGETHER 8
/* How many page scans may be spent on waiting for a pause, in one round. */
#define CHASE_SCANS 256
/* From so many changed pages on, comparing overlaps with sending. */
#define UNREAD_FROM (2 * TNR_MAX_FRAME_PAGES)

void tnr_mirror_init(struct tnr_mirror *mirror)
{
	memset(mirror, 0, sizeof(*mirror));
	tnr_crew_init(&mirror->crew);
	for (int lane = 0; lane < TNR_LANES; lane++)
		TAILQ_INIT(&mirror->lanes[lane]);
}

void tnr_mirror_free(struct tnr_mirror *mirror)
{
	tnr_watch_pool_free(&mirror->pool);
	tnr_crew_destroy(&mirror->crew);
	free(mirror->unfilled.items);
	free(mirror->others.items);
	free(mirror->waiting.items);
	free(mirror->moved.items);
	free(mirror->restless.items);
}

struct tnr_watch *tnr_mirror_add(struct tnr_mirror *mirror, enum tnr_lane lane,
				 uint8_t *live, bool zero)
{
	struct tnr_watch *watch = tnr_watch_take(&mirror->pool);

	watch->live = live;
	watch->lane = lane;
	watch->excused = mirror->pass;
	watch->expires = TNR_FOREVER;
	if (zero)
		memset(watch->twin, 0, TNR_PAGE_SIZE);
	else
		tnr_watch_array_add(&mirror->unfilled, watch);
	TAILQ_INSERT_TAIL(&mirror->lanes[lane], watch, entry);
	mirror->counts[lane]++;
	return watch;
}

static void for_each_watch(struct tnr_mirror *mirror, tnr_task *task,
			   struct tnr_watch *const *watches, size_t count)
{
	if (count)
		tnr_crew_run(&mirror->crew, task, (void *)watches, count,
			     watches[0]->live);
}

static void fill_one(void *context, size_t index)
{
	const struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	tnr_page->copy(watch->twin, watch->live);
}

void tnr_mirror_fill(struct tnr_mirror *mirror)
{
	for_each_watch(mirror, fill_one, mirror->unfilled.items,
		       mirror->unfilled.count);
	mirror->unfilled.count = 0;
}

void tnr_mirror_remove(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	assert(!watch->moved && !mirror->unfilled.count);
	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (mirror->lively[i] == watch)
			mirror->lively[i] = NULL;
	TAILQ_REMOVE(&mirror->lanes[watch->lane], watch, entry);
	mirror->counts[watch->lane]--;
	tnr_watch_give(&mirror->pool, watch);
}

size_t tnr_mirror_count(const struct tnr_mirror *mirror)
{
	size_t count = 0;

	for (int lane = 0; lane < TNR_LANES; lane++)
		count += mirror->counts[lane];
	return count;
}

static void make_lively(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (mirror->lively[i] == watch)
			return;
	mirror->lively[mirror->next_lively++ % TNR_LIVELY_PAGES] = watch;
}

void tnr_mirror_touch(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	if (watch->moved)
		return;
	watch->moved = true;
	tnr_watch_array_add(&mirror->moved, watch);
	if (watch->lane == TNR_LANE_QUICK && !watch->flagless)
		make_lively(mirror, watch);
}

void tnr_mirror_suspect(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	watch->unread = true;
	tnr_mirror_touch(mirror, watch);
}

static void scan_one(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	if (!tnr_page->equal(watch->live, watch->twin) &&
	    tnr_page->diff(watch->live, watch->twin, watch->changes))
		watch->changed = true;
}

/* Moves the pages that have changed to the front, and returns how many. */
static size_t scan(struct tnr_mirror *mirror, struct tnr_watch **watches,
		   size_t count)
{
	size_t changed = 0;

	for_each_watch(mirror, scan_one, watches, count);
	for (size_t i = 0; i < count; i++) {
		if (!watches[i]->changed)
			continue;
		watches[i]->changed = false;
		tnr_mirror_touch(mirror, watches[i]);
		watches[changed++] = watches[i];
	}
	return changed;
}

static bool may_have_changed(const struct tnr_watch *watch)
{
	if (__builtin_popcountll(watch->hot_lines) > HOT_LINES)
		return true;
	tnr_for_each_bit(line, watch->hot_lines)
		if (!tnr_line_equal(watch->live + line * TNR_LINE_SIZE,
				    watch->twin + line * TNR_LINE_SIZE))
			return true;
	return false;
}

bool tnr_mirror_poll(struct tnr_mirror *mirror)
{
	struct tnr_watch *watches[TNR_LIVELY_PAGES + POLLED_IN_TURN];
	size_t count = 0;

	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (mirror->lively[i] && may_have_changed(mirror->lively[i]))
			watches[count++] = mirror->lively[i];
	if (scan(mirror, watches, count))
		return true;

	watches[0] = mirror->lively[mirror->polls++ % TNR_LIVELY_PAGES];
	count = watches[0] != NULL;
	for (size_t i = 0;
	     i < tnr_min(POLLED_IN_TURN, mirror->counts[TNR_LANE_QUICK]); i++) {
		struct tnr_watch *next =
			TAILQ_FIRST(&mirror->lanes[TNR_LANE_QUICK]);

		TAILQ_REMOVE(&mirror->lanes[TNR_LANE_QUICK], next, entry);
		TAILQ_INSERT_TAIL(&mirror->lanes[TNR_LANE_QUICK], next, entry);
		if (!next->flagless)
			watches[count++] = next;
	}
	return scan(mirror, watches, count);
}

/* Nothing can write a closed page, and nothing depends on a flagless one. */
static bool can_wait(const struct tnr_watch *watch)
{
	return watch->flagless || watch->closed;
}

static void make_all_moved_restless(struct tnr_mirror *mirror)
{
	mirror->restless.count = 0;
	for (size_t i = 0; i < mirror->moved.count; i++) {
		struct tnr_watch *watch = mirror->moved.items[i];

		watch->restless = false;
		if (!can_wait(watch))
			tnr_watch_array_add(&mirror->restless, watch);
	}
}

/*
 * Rescans the restless pages until one pass finds them all still. Those are
 * then consistent with each other, and are excused from the pass over the rest
 * that must follow. A word that never stops for as long as that pass takes is
 * thus no obstacle. Of many pages, each pass keeps only those that moved again.
 */
static void chase(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *restless = &mirror->restless;
	bool together = mirror->moved.count <= CHASED_TOGETHER;
	size_t budget, moving;

	if (together)
		make_all_moved_restless(mirror);
	budget = CHASE_SCANS + 3 * restless->count;

	do {
		budget -= restless->count;
		moving = scan(mirror, restless->items, restless->count);
		if (moving && together && budget >= mirror->moved.count)
			make_all_moved_restless(mirror);
		else if (moving)
			restless->count = moving;
	} while (moving && budget >= restless->count);

	mirror->pass++;
	for (size_t i = 0; i < restless->count; i++)
		restless->items[i]->excused = mirror->pass;
	restless->count = moving;
}

static bool is_worth_waiting(const struct tnr_mirror *mirror)
{
	if (tnr_mirror_count(mirror) > FEW_PAGES)
		return false;
	for (size_t i = 0; i < mirror->restless.count; i++)
		if (!mirror->restless.items[i]->term ||
		    mirror->restless.items[i]->fresh)
			return true;
	return false;
}

/* Leaves the pages that have changed at the front of @others, and counts them. */
static size_t scan_others(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *others = &mirror->others;
	struct tnr_watch *watch;

	others->count = mirror->waiting.count = 0;
	for (int lane = 0; lane < TNR_LANES; lane++) {
		TAILQ_FOREACH(watch, &mirror->lanes[lane], entry) {
			if (can_wait(watch))
				tnr_watch_array_add(&mirror->waiting, watch);
			else if (watch->excused != mirror->pass)
				tnr_watch_array_add(others, watch);
		}
	}

	/* Streaming loads of a BAR are not ordered like the others. */
	__builtin_ia32_mfence();
	return scan(mirror, others->items, others->count);
}

bool tnr_mirror_settle(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *restless = &mirror->restless;

	make_all_moved_restless(mirror);
	for (int round = 1; round <= PATIENT_ROUNDS; round++) {
		size_t changed;

		chase(mirror);
		changed = scan_others(mirror);
		for (size_t i = 0; i < changed; i++)
			tnr_watch_array_add(restless, mirror->others.items[i]);
		if (!restless->count ||
		    (round >= SETTLE_ROUNDS && !is_worth_waiting(mirror)))
			break;
	}

	for (size_t i = 0; i < restless->count; i++)
		restless->items[i]->restless = true;
	return !restless->count;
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

void tnr_mirror_complete(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *waiting = &mirror->waiting;
	struct tnr_watch **items = waiting->items;
	size_t changed = 0;

	__builtin_ia32_mfence();
	for (size_t first = 0, end; first < waiting->count; first = end) {
		end = tnr_watch_run_end(waiting, first, SIZE_MAX);
		for_each_watch(mirror, glance_at_one, items + first,
			       end - first);
	}
	for (size_t i = 0; i < waiting->count; i++) {
		if (!items[i]->unread)
			continue;
		tnr_mirror_touch(mirror, items[i]);
		/* Its twin goes out whole, and not as a patch. */
		if (items[i]->fresh)
			read_one(items, i);
		else
			items[changed++] = items[i];
	}
	if (changed < UNREAD_FROM)
		for_each_watch(mirror, read_one, items, changed);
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
			 watch->changes, watch->twin);
}

void tnr_mirror_send(struct tnr_mirror *mirror, struct tnr_link *link,
		     struct tnr_watch *const *run, size_t count,
		     uint32_t region, uint32_t ack)
{
	struct tnr_wire_pages head = { region, run[0]->page, count, ack };
	struct encoding encoding;
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		if (run[i]->unread)
			for_each_watch(mirror, read_one, run + i, count - i);
	for (size_t i = 0; i < count; i++) {
		encoding.offsets[i] = size;
		size += tnr_patch_size(run[i]->changes);
	}
	tnr_link_begin(link, TNR_FRAME_PATCH, &head, sizeof(head));
	encoding.run = run;
	encoding.start = tnr_buffer_reserve(&link->out, size);
	tnr_crew_run(&mirror->crew, encode_one, &encoding, count, run[0]->live);
	link->out.size += size;
	tnr_link_end(link);
	if (count == TNR_MAX_FRAME_PAGES)
		tnr_link_push(link);
}

static void note_hot_lines(struct tnr_watch *watch)
{
	watch->hot_lines |= watch->changes->lines;
	if (__builtin_popcountll(watch->hot_lines) > HOT_LINES)
		watch->hot_lines = watch->changes->lines;
}

void tnr_mirror_clear(struct tnr_mirror *mirror)
{
	for (size_t i = 0; i < mirror->moved.count; i++) {
		struct tnr_watch *watch = mirror->moved.items[i];

		if (watch->lane == TNR_LANE_QUICK)
			note_hot_lines(watch);
		watch->changes->lines = watch->changes->partial = 0;
		watch->moved = watch->restless = watch->unread = false;
	}
	mirror->moved.count = 0;
}
