/* SPDX-License-Identifier: MIT */
/*
 * The parts of the application's address space that concern us. They do not
 * overlap. Only the session thread changes them; any thread may peek.
 */
#ifndef TNR_PRELOAD_MAPPING_H
#define TNR_PRELOAD_MAPPING_H

#include "forwarder/preload/hook.h"

#include <sys/queue.h>

/* Bits, so that a search can ask for several. */
enum tnr_mapping_kind {
	/* Our memory, with its access enforced. */
	TNR_MAPPING_GUARDED = 1,
	/* It was, and now gives SIGBUS. */
	TNR_MAPPING_LOST = 2,
	/* The application's private memory, which the core reads and writes. */
	TNR_MAPPING_PINNED = 4,
	/* Pinned, and mapped only for that: the application has unmapped it. */
	TNR_MAPPING_ABANDONED = 8,
	/* A shared anonymous mapping that may yet be remapped. */
	TNR_MAPPING_REMAPPABLE = 16,
	/*
	 * In place of the application's private memory. It comes with GUARDED or
	 * LOST; or alone, once the core has let go and the loan is overdue.
	 */
	TNR_MAPPING_BORROWED = 32,
};

#define TNR_MAPPING_OURS (TNR_MAPPING_GUARDED | TNR_MAPPING_LOST)
#define TNR_MAPPING_HELD (TNR_MAPPING_PINNED | TNR_MAPPING_ABANDONED)
/* The application's own memory, which it must not simply free. */
#define TNR_MAPPING_TAKEN (TNR_MAPPING_HELD | TNR_MAPPING_BORROWED)
#define TNR_MAPPING_ANY \
	(TNR_MAPPING_OURS | TNR_MAPPING_TAKEN | TNR_MAPPING_REMAPPABLE)

struct tnr_span {
	uint64_t start;
	uint64_t end;
	enum tnr_mapping_kind kind;
	/* The application's, or for pinned memory what the core needs. */
	int prot;
	/* Guarded: what to add to an address for that in the view. */
	uint64_t to_view;
};

struct tnr_mapping {
	struct tnr_span span;
	/* NULL if it is remappable or overdue. */
	struct tnr_pages *pages;
	/* If it is borrowed; or pinned in place, and was overdue before. */
	struct tnr_loan *loan;
	LIST_ENTRY(tnr_mapping) link;
	uint64_t first_page;
	int max_prot;
	/* Remappable: the fork count from before it was made. */
	unsigned int forks;
};

/* Finds the lowest mapping of @kinds in a range. Safe in a signal handler. */
bool tnr_mapping_peek(uint64_t start, uint64_t end, unsigned int kinds,
		      struct tnr_span *span);
/* Changes whenever a mapping does. */
unsigned int tnr_mapping_generation(void);

static inline bool tnr_mapping_touches(const void *start, size_t size,
				       unsigned int kinds)
{
	struct tnr_span span;

	return !tnr_thread_is_ours &&
	       tnr_mapping_peek((uintptr_t)start, (uintptr_t)start + size,
				kinds, &span);
}

/* ---- On the session thread ---- */

/* Whether @count more mappings may be added. Splitting needs no asking. */
bool tnr_mapping_has_room(unsigned int count);
struct tnr_mapping *tnr_mapping_add(const struct tnr_mapping *model);
void tnr_mapping_remove(struct tnr_mapping *mapping);
void tnr_mapping_set(struct tnr_mapping *mapping, enum tnr_mapping_kind kind,
		     int prot);
/* The lowest mapping of @kinds in a range, or NULL. */
struct tnr_mapping *tnr_mapping_find(uint64_t start, uint64_t end,
				     unsigned int kinds);
/* The same, but split so that it does not reach outside the range. */
struct tnr_mapping *tnr_mapping_carve(uint64_t start, uint64_t end,
				      unsigned int kinds);

/* In a forked child: keeps later mappings from where our memory was. */
void tnr_mapping_reserve_holes(void);
void tnr_mapping_forget_all(void);

static inline void *tnr_mapping_base(const struct tnr_mapping *mapping)
{
	return (void *)mapping->span.start;
}

static inline uint64_t tnr_mapping_size(const struct tnr_mapping *mapping)
{
	return mapping->span.end - mapping->span.start;
}

/* The page after the last. */
static inline uint64_t tnr_mapping_end_page(const struct tnr_mapping *mapping)
{
	return mapping->first_page + tnr_mapping_size(mapping) / TNR_PAGE_SIZE;
}

static inline uint64_t tnr_mapping_page(const struct tnr_mapping *mapping,
					uint64_t address)
{
	return mapping->first_page +
	       (address - mapping->span.start) / TNR_PAGE_SIZE;
}

static inline uint64_t tnr_mapping_address(const struct tnr_mapping *mapping,
					   uint64_t page)
{
	return mapping->span.start +
	       (page - mapping->first_page) * TNR_PAGE_SIZE;
}

#endif
