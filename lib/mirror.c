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

#define SETTLE_ROUNDS 4
/* How many page scans may be spent on waiting for a pause, in one round. */
#define CHASE_SCANS 256

void tnr_mirror_init(struct tnr_mirror *mirror)
{
	memset(mirror, 0, sizeof(*mirror));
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

	*watch = (struct tnr_watch){ .live = live,
				     .twin = take_twin(mirror),
				     .lane = lane,
				     .excused = mirror->pass,
				     .expires = TNR_FOREVER };
	if (zero)
		memset(watch->twin, 0, TNR_PAGE_SIZE);
	else
		tnr_page->copy(watch->twin, live);
	TAILQ_INSERT_TAIL(&mirror->lanes[lane], watch, entry);
	mirror->counts[lane]++;
	return watch;
}

void tnr_mirror_remove(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	assert(!watch->changes);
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

bool tnr_mirror_poll(struct tnr_mirror *mirror, enum tnr_lane lane)
{
	struct tnr_watch *watch;

	TAILQ_FOREACH(watch, &mirror->lanes[lane], entry)
		if (!tnr_page->equal(watch->live, watch->twin))
			return true;
	return false;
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

void tnr_mirror_touch(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	if (watch->changes)
		return;
	watch->changes = tnr_realloc(NULL, sizeof(*watch->changes));
	watch->changes->lines = 0;
	tnr_watch_array_add(&mirror->moved, watch);
}

static bool scan(struct tnr_mirror *mirror, struct tnr_watch *watch)
{
	if (watch->final)
		return false;
	/* A page whose lease has ended cannot be written: one look will do. */
	watch->final = watch->closed;
	if (tnr_page->equal(watch->live, watch->twin))
		return false;
	tnr_mirror_touch(mirror, watch);
	tnr_page->diff(watch->live, watch->twin, watch->changes);
	return true;
}

/*
 * Rescans the restless pages, each time keeping only those that moved again,
 * until one pass finds them all still. Those are then consistent with each
 * other, and are excused from the pass over the rest that must follow. A word
 * that never stops for as long as that pass takes is thus no obstacle.
 */
static void chase(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *restless = &mirror->restless;
	size_t budget = CHASE_SCANS + 3 * restless->count;
	size_t moving = restless->count;

	mirror->pass++;
	while (moving && budget >= moving) {
		restless->count = moving;
		budget -= moving;
		moving = 0;
		for (size_t i = 0; i < restless->count; i++)
			if (scan(mirror, restless->items[i]))
				restless->items[moving++] = restless->items[i];
	}
	for (size_t i = 0; i < (moving ? moving : restless->count); i++)
		restless->items[i]->excused = mirror->pass;
	restless->count = moving;
}

bool tnr_mirror_settle(struct tnr_mirror *mirror)
{
	struct tnr_watch_array *restless = &mirror->restless;
	struct tnr_watch *watch;

	restless->count = 0;
	for (size_t i = 0; i < mirror->moved.count; i++) {
		mirror->moved.items[i]->restless = false;
		tnr_watch_array_add(restless, mirror->moved.items[i]);
	}

	for (int round = 0; round < SETTLE_ROUNDS; round++) {
		chase(mirror);
		/* Streaming loads of a BAR are not ordered like the others. */
		__builtin_ia32_mfence();
		for (int lane = 0; lane < TNR_LANES; lane++)
			TAILQ_FOREACH(watch, &mirror->lanes[lane], entry)
				if (watch->excused != mirror->pass &&
				    scan(mirror, watch))
					tnr_watch_array_add(restless, watch);
		if (!restless->count)
			return true;
	}

	for (size_t i = 0; i < restless->count; i++)
		restless->items[i]->restless = true;
	return false;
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

void tnr_mirror_send(struct tnr_link *link, struct tnr_watch *const *run,
		     size_t count, uint32_t region, uint32_t ack)
{
	struct tnr_wire_pages head = { region, run[0]->page, count, ack };

	tnr_link_begin(link, TNR_FRAME_PATCH, &head, sizeof(head));
	for (size_t i = 0; i < count; i++)
		tnr_patch_encode(&link->out, run[i]->changes, run[i]->twin);
	tnr_link_end(link);
}

void tnr_mirror_clear(struct tnr_mirror *mirror)
{
	for (size_t i = 0; i < mirror->moved.count; i++) {
		struct tnr_watch *watch = mirror->moved.items[i];

		free(watch->changes);
		watch->changes = NULL;
		watch->restless = false;
	}
	mirror->moved.count = 0;
}
