// SPDX-License-Identifier: MIT
/*
 * A sorted array under a sequence lock. A reader may follow a pointer that is
 * out of date, so a struct tnr_mapping is reused but never freed.
 */
#include "forwarder/preload/memory/mapping.h"
#include "forwarder/preload/memory/memory.h"
#include "lib/base/log.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The kernel's default limit on mappings is half of this. */
#define CAPACITY (1U << 17)

/* Odd during a change. The fences pair with those in tnr_mapping_peek(). */
static atomic_uint sequence;
static atomic_uint count;
static struct tnr_mapping *_Atomic table[CAPACITY];
static LIST_HEAD(, tnr_mapping) unused;

static void begin_change(void)
{
	sequence++;
	atomic_thread_fence(memory_order_release);
}

static void end_change(void)
{
	sequence++;
}

unsigned int tnr_mapping_generation(void)
{
	return sequence;
}

/* The index of the first mapping that ends above @address. */
static unsigned int search(uint64_t address)
{
	unsigned int low = 0, high = count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (table[middle]->span.end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tnr_mapping *tnr_mapping_find(uint64_t start, uint64_t end,
				     unsigned int kinds)
{
	if (start >= end)
		return NULL;

	for (unsigned int i = search(start); i < count; i++) {
		struct tnr_mapping *mapping = table[i];

		if (mapping->span.start >= end)
			break;
		if (mapping->span.kind & kinds)
			return mapping;
	}
	return NULL;
}

bool tnr_mapping_peek(uint64_t start, uint64_t end, unsigned int kinds,
		      struct tnr_span *span)
{
	while (count) {
		unsigned int before = sequence;
		const struct tnr_mapping *mapping;

		if (before & 1) {
			/* A child can be forked in the middle of a change. */
			if (!tnr_request_is_served())
				break;
			tnr_syscall(SYS_sched_yield);
			continue;
		}
		mapping = tnr_mapping_find(start, end, kinds);
		if (mapping)
			*span = mapping->span;
		atomic_thread_fence(memory_order_acquire);
		if (sequence == before)
			return mapping;
	}
	return false;
}

bool tnr_mapping_has_room(unsigned int more)
{
	return count + more <= CAPACITY / 2;
}

static void move_entry(unsigned int to, unsigned int from)
{
	atomic_store_explicit(&table[to], table[from], memory_order_release);
}

/* @shortened, if any, gives up the range of @model in the same change. */
static struct tnr_mapping *insert(const struct tnr_mapping *model,
				  struct tnr_mapping *shortened)
{
	struct tnr_mapping *mapping = LIST_FIRST(&unused);
	unsigned int at;

	if (count == CAPACITY) {
		tnr_log("GPU memory is split into too many mappings");
		abort();
	}
	if (mapping)
		LIST_REMOVE(mapping, link);
	else
		mapping = tnr_zalloc(sizeof(*mapping));

	begin_change();
	*mapping = *model;
	if (model->span.kind & TNR_MAPPING_GUARDED)
		mapping->span.to_view = (uintptr_t)model->pages->memory.view +
					model->first_page * TNR_PAGE_SIZE -
					model->span.start;
	if (shortened)
		shortened->span.end = model->span.start;
	at = search(model->span.start);
	for (unsigned int i = count; i > at; i--)
		move_entry(i, i - 1);
	table[at] = mapping;
	count++;
	end_change();

	if (mapping->pages) {
		LIST_INSERT_HEAD(&mapping->pages->mappings, mapping, link);
		tnr_memory_get(mapping->pages);
	}
	return mapping;
}

struct tnr_mapping *tnr_mapping_add(const struct tnr_mapping *model)
{
	return insert(model, NULL);
}

void tnr_mapping_remove(struct tnr_mapping *mapping)
{
	begin_change();
	for (unsigned int i = search(mapping->span.start); i + 1 < count; i++)
		move_entry(i, i + 1);
	count--;
	end_change();

	if (mapping->pages) {
		LIST_REMOVE(mapping, link);
		tnr_memory_put(mapping->pages);
	}
	LIST_INSERT_HEAD(&unused, mapping, link);
}

void tnr_mapping_set(struct tnr_mapping *mapping, enum tnr_mapping_kind kind,
		     int prot)
{
	begin_change();
	mapping->span.kind = kind;
	mapping->span.prot = prot;
	end_change();
}

/* Returns the upper part. */
static struct tnr_mapping *split(struct tnr_mapping *mapping, uint64_t address)
{
	struct tnr_mapping upper = *mapping;

	upper.span.start = address;
	upper.first_page = tnr_mapping_page(mapping, address);
	return insert(&upper, mapping);
}

struct tnr_mapping *tnr_mapping_carve(uint64_t start, uint64_t end,
				      unsigned int kinds)
{
	struct tnr_mapping *mapping = tnr_mapping_find(start, end, kinds);

	if (mapping && mapping->span.start < start)
		mapping = split(mapping, start);
	if (mapping && mapping->span.end > end)
		split(mapping, end);
	return mapping;
}

void tnr_mapping_reserve_holes(void)
{
	for (unsigned int i = 0; i < count; i++)
		if (table[i]->span.kind &
		    (TNR_MAPPING_OURS | TNR_MAPPING_BORROWED))
			tnr_syscall(SYS_mmap, table[i]->span.start,
				    tnr_mapping_size(table[i]), PROT_NONE,
				    MAP_PRIVATE | MAP_ANONYMOUS |
					    MAP_NORESERVE | MAP_FIXED_NOREPLACE,
				    -1, 0);
}

void tnr_mapping_forget_all(void)
{
	count = 0;
	sequence = (sequence | 1) + 1;
	LIST_INIT(&unused);
}
