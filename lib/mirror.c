// SPDX-License-Identifier: MIT
#include "lib/mirror.h"
#include "lib/log.h"
#include "lib/patch.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SLAB_SIZE (2UL << 20)
/* Idle twins beyond this many give their memory back. */
#define WARM_TWINS 16384

/* Quick pages that are not lively take turns, this many in each poll. */
#define POLLED_IN_TURN 2

#define SETTLE_ROUNDS 4
/* Pinned pages cannot be stopped, so with few pages it is worth waiting. */
#define PATIENT_ROUNDS 64
#define FEW_PAGES 128
/* So few moved pages are chased together. */
#define CHASED_TOGETHER 8
/* How many page scans may be spent on waiting for a pause, in one round. */
#define CHASE_SCANS 256

void tnr_mirror_init(struct tnr_mirror *mirror)
{
	memset(mirror, 0, sizeof(*mirror));
	tnr_crew_init(&mirror->crew);
	for (int lane = 0; lane < TNR_LANES; lane++)
		TAILQ_INIT(&mirror->lanes[lane]);
}

void tnr_mirror_free(struct tnr_mirror *mirror)
{
	void **slabs = (void **)mirror->slabs.data;

	for (size_t i = 0; i < mirror->slabs.size / sizeof(*slabs); i++)
		munmap(slabs[i], SLAB_SIZE);
	tnr_buffer_free(&mirror->slabs);
	tnr_buffer_free(&mirror->idle_twins);
	tnr_crew_destroy(&mirror->crew);
	free(mirror->unfilled.items);
	free(mirror->others.items);
	free(mirror->moved.items);
	free(mirror->restless.items);
}

static void add_slab(struct tnr_mirror *mirror)
{
	uint8_t *slab = mmap(NULL, SLAB_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (slab == MAP_FAILED) {
		tnr_log("out of memory for copies of shared pages");
		abort();
	}
	madvise(slab, SLAB_SIZE, MADV_DONTFORK);
	/* A process that needs only a few twins should not pay for a slab. */
	if (mirror->slabs.size)
		madvise(slab, SLAB_SIZE, MADV_HUGEPAGE);
	tnr_buffer_put(&mirror->slabs, &slab, sizeof(slab));
	for (size_t at = SLAB_SIZE; at; at -= TNR_PAGE_SIZE) {
		uint8_t *twin = slab + at - TNR_PAGE_SIZE;

		tnr_buffer_put(&mirror->idle_twins, &twin, sizeof(twin));
	}
}

static uint8_t *take_twin(struct tnr_mirror *mirror)
{
	struct tnr_buffer *idle = &mirror->idle_twins;
	size_t index;

	if (!idle->size)
		add_slab(mirror);
	idle->size -= sizeof(uint8_t *);
	index = idle->size / sizeof(uint8_t *);
	mirror->cold = tnr_min(mirror->cold, index);
	return ((uint8_t **)idle->data)[index];
}

static void give_twin(struct tnr_mirror *mirror, uint8_t *twin)
{
	struct tnr_buffer *idle = &mirror->idle_twins;

	tnr_buffer_put(idle, &twin, sizeof(twin));
	if (idle->size / sizeof(twin) - mirror->cold > WARM_TWINS)
		madvise(((uint8_t **)idle->data)[mirror->cold++], TNR_PAGE_SIZE,
			MADV_DONTNEED);
}

struct tnr_watch *tnr_mirror_add(struct tnr_mirror *mirror, enum tnr_lane lane,
				 uint8_t *live, bool zero)
{
	struct tnr_watch *watch = tnr_realloc(NULL, sizeof(*watch));

	memset(watch, 0, offsetof(struct tnr_watch, changes.masks));
	watch->live = live;
	watch->twin = take_twin(mirror);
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

static void fill_one(void *context, size_t index)
{
	const struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	tnr_page->copy(watch->twin, watch->live);
}

void tnr_mirror_fill(struct tnr_mirror *mirror)
{
	tnr_crew_run(&mirror->crew, fill_one, mirror->unfilled.items,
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
	give_twin(mirror, watch->twin);
	free(watch);
}

size_t tnr_mirror_count(const struct tnr_mirror *mirror)
{
	size_t count = 0;

	for (int lane = 0; lane < TNR_LANES; lane++)
		count += mirror->counts[lane];
	return count;
}

void tnr_watch_array_add(struct tnr_watch_array *array, struct tnr_watch *watch)
{
	if (array->count == array->capacity) {
		array->capacity = tnr_max(2 * array->capacity, 64);
		array->items = tnr_realloc(array->items,
					   array->capacity * sizeof(void *));
	}
	array->items[array->count++] = watch;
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
	if (watch->lane == TNR_LANE_QUICK)
		make_lively(mirror, watch);
}

static void scan_one(void *context, size_t index)
{
	struct tnr_watch *watch = ((struct tnr_watch **)context)[index];

	if (watch->final)
		return;
	/* A page whose lease has ended cannot be written: one look will do. */
	if (watch->closed)
		watch->final = true;
	if (!tnr_page->equal(watch->live, watch->twin) &&
	    tnr_page->diff(watch->live, watch->twin, &watch->changes))
		watch->changed = true;
}

/* Moves the pages that have changed to the front, and returns how many. */
static size_t scan(struct tnr_mirror *mirror, struct tnr_watch **watches,
		   size_t count)
{
	size_t changed = 0;

	tnr_crew_run(&mirror->crew, scan_one, watches, count);
	for (size_t i = 0; i < count; i++) {
		if (!watches[i]->changed)
			continue;
		watches[i]->changed = false;
		tnr_mirror_touch(mirror, watches[i]);
		watches[changed++] = watches[i];
	}
	return changed;
}

bool tnr_mirror_poll(struct tnr_mirror *mirror)
{
	struct tnr_watch *watches[TNR_LIVELY_PAGES + POLLED_IN_TURN];
	size_t count = 0;

	for (int i = 0; i < TNR_LIVELY_PAGES; i++)
		if (mirror->lively[i])
			watches[count++] = mirror->lively[i];
	for (size_t i = 0;
	     i < tnr_min(POLLED_IN_TURN, mirror->counts[TNR_LANE_QUICK]); i++) {
		struct tnr_watch *next =
			TAILQ_FIRST(&mirror->lanes[TNR_LANE_QUICK]);

		TAILQ_REMOVE(&mirror->lanes[TNR_LANE_QUICK], next, entry);
		TAILQ_INSERT_TAIL(&mirror->lanes[TNR_LANE_QUICK], next, entry);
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
static size_t scan_others(struct tnr_mirror *mirror, bool waiting)
{
	struct tnr_watch_array *others = &mirror->others;
	struct tnr_watch *watch;

	others->count = 0;
	for (int lane = 0; lane < TNR_LANES; lane++)
		TAILQ_FOREACH(watch, &mirror->lanes[lane], entry)
			if (can_wait(watch) == waiting && !watch->final &&
			    watch->excused != mirror->pass)
				tnr_watch_array_add(others, watch);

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
		changed = scan_others(mirror, false);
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

void tnr_mirror_complete(struct tnr_mirror *mirror)
{
	scan_others(mirror, true);
}

static int compare_places(const void *a, const void *b)
{
	const struct tnr_watch *x = *(struct tnr_watch *const *)a;
	const struct tnr_watch *y = *(struct tnr_watch *const *)b;

	if (x->rank != y->rank)
		return x->rank < y->rank ? -1 : 1;
	return (x->page > y->page) - (x->page < y->page);
}

void tnr_watch_array_sort(struct tnr_watch_array *array)
{
	/* Pages are mostly added in order. */
	for (size_t i = 1; i < array->count; i++) {
		if (compare_places(&array->items[i - 1], &array->items[i]) >
		    0) {
			qsort(array->items, array->count, sizeof(void *),
			      compare_places);
			return;
		}
	}
}

bool tnr_watch_precedes(const struct tnr_watch *watch,
			const struct tnr_watch *next)
{
	return watch->region == next->region && watch->page + 1 == next->page;
}

size_t tnr_watch_run_end(const struct tnr_watch_array *array, size_t first,
			 size_t limit)
{
	size_t end = first + 1;

	while (end < array->count && end - first < limit &&
	       tnr_watch_precedes(array->items[end - 1], array->items[end]))
		end++;
	return end;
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
			 &watch->changes, watch->twin);
}

void tnr_mirror_send(struct tnr_mirror *mirror, struct tnr_link *link,
		     struct tnr_watch *const *run, size_t count,
		     uint32_t region, uint32_t ack)
{
	struct tnr_wire_pages head = { region, run[0]->page, count, ack };
	struct encoding encoding;
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		encoding.offsets[i] = size;
		size += tnr_patch_size(&run[i]->changes);
	}
	tnr_link_begin(link, TNR_FRAME_PATCH, &head, sizeof(head));
	encoding.run = run;
	encoding.start = tnr_buffer_reserve(&link->out, size);
	tnr_crew_run(&mirror->crew, encode_one, &encoding, count);
	link->out.size += size;
	tnr_link_end(link);
	if (count == TNR_MAX_FRAME_PAGES)
		tnr_link_push(link);
}

void tnr_mirror_clear(struct tnr_mirror *mirror)
{
	for (size_t i = 0; i < mirror->moved.count; i++) {
		struct tnr_watch *watch = mirror->moved.items[i];

		watch->changes.lines = watch->changes.partial = 0;
		watch->moved = watch->restless = false;
	}
	mirror->moved.count = 0;
}
