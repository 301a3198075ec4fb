// SPDX-License-Identifier: MIT
#include "lib/pages/watch.h"
#include "lib/base/log.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SLAB_SIZE (2UL << 20)
#define SLAB_WATCHES                                             \
	(SLAB_SIZE / (TNR_PAGE_SIZE + sizeof(struct tnr_watch) + \
		      sizeof(struct tnr_changes)))

/* A pass over the watches reads them alone, and in the order of memory. */
struct slab {
	uint8_t twins[SLAB_WATCHES][TNR_PAGE_SIZE];
	struct tnr_watch watches[SLAB_WATCHES];
	struct tnr_changes changes[SLAB_WATCHES];
};

void tnr_watch_array_add(struct tnr_watch_array *array, struct tnr_watch *watch)
{
	if (array->count == array->capacity) {
		array->capacity = tnr_max(2 * array->capacity, 64);
		array->items = tnr_realloc(array->items,
					   array->capacity * sizeof(void *));
	}
	array->items[array->count++] = watch;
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

static void add_slab(struct tnr_watch_pool *pool)
{
	struct slab *slab = mmap(NULL, SLAB_SIZE, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (slab == MAP_FAILED) {
		tnr_log("out of memory for copies of shared pages");
		abort();
	}
	madvise(slab, SLAB_SIZE, MADV_DONTFORK);
	/* A process that needs only a few twins should not pay for a slab. */
	if (pool->slabs.size)
		madvise(slab, SLAB_SIZE, MADV_HUGEPAGE);
	tnr_buffer_put(&pool->slabs, &slab, sizeof(void *));
	for (size_t i = SLAB_WATCHES; i--;) {
		slab->watches[i].twin = slab->twins[i];
		slab->watches[i].changes = &slab->changes[i];
		tnr_watch_array_add(&pool->idle, &slab->watches[i]);
	}
}

struct tnr_watch *tnr_watch_take(struct tnr_watch_pool *pool)
{
	struct tnr_watch *watch;

	if (!pool->idle.count)
		add_slab(pool);
	watch = pool->idle.items[--pool->idle.count];
	pool->cold = tnr_min(pool->cold, pool->idle.count);
	*watch = (struct tnr_watch){ .twin = watch->twin,
				     .changes = watch->changes };
	return watch;
}

void tnr_watch_give(struct tnr_watch_pool *pool, struct tnr_watch *watch)
{
	/* So that any later use faults. */
	watch->live = watch->region = NULL;
	tnr_watch_array_add(&pool->idle, watch);
	if (pool->idle.count - pool->cold > TNR_WARM_TWINS)
		madvise(pool->idle.items[pool->cold++]->twin, TNR_PAGE_SIZE,
			MADV_DONTNEED);
}

void tnr_watch_pool_free(struct tnr_watch_pool *pool)
{
	void **slabs = (void **)pool->slabs.data;

	for (size_t i = 0; i < pool->slabs.size / sizeof(*slabs); i++)
		munmap(slabs[i], SLAB_SIZE);
	tnr_buffer_free(&pool->slabs);
	free(pool->idle.items);
}
