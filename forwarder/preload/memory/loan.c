// SPDX-License-Identifier: MIT
/*
 * The application's own areas are not destroyed but parked: moved elsewhere and
 * emptied. So every flag that they have, known to us or not, is there when they
 * move back, and they join their neighbours again.
 *
 * No store is lost in either direction, because every thread waits from before
 * the first page is copied until the new mapping is in place. Only I/O that has
 * pinned a page gets past that. So its pages are not borrowed; and if it has
 * ours, the loan is overdue: they stay, accessible to all, until the
 * application frees or unmaps them. The same goes for pages that are LOST.
 */
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/memory/flight.h"
#include "forwarder/preload/memory/gate.h"
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/inheritance.h"
#include "forwarder/preload/memory/io.h"
#include "forwarder/preload/memory/pin.h"
#include "lib/pages/page.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define GUARDED_LOAN (TNR_MAPPING_GUARDED | TNR_MAPPING_BORROWED)
/* So much exists twice while a loan's content moves. */
#define STEP_PAGES 512
/* A loan takes four areas. This leaves the application half of the default. */
#define MAX_LOANS 8192
/* For the view, and for what mremap() wants to be free. */
#define SPARE_AREAS 12

struct tnr_loan_list tnr_loans;
/* Raised before a loan looks for forks. Pairs with tnr_inheritance_prepare(). */
static atomic_uint loan_count;

void tnr_loan_init(void)
{
	LIST_INIT(&tnr_loans);
	loan_count = 0;
}

unsigned int tnr_loan_count(void)
{
	return loan_count;
}

static uint64_t size_of(uint64_t pages)
{
	return pages * TNR_PAGE_SIZE;
}

static uint64_t page_at(const struct tnr_loan *loan, uint64_t address)
{
	return (address - loan->start) / TNR_PAGE_SIZE;
}

/* How many pages from @first have its mark, and lie in one parked area. */
static uint64_t piece_at(const struct tnr_loan *loan, uint64_t first,
			 uint64_t end)
{
	return 1 + tnr_run_length(loan->marks + first + 1, end - first - 1,
				  loan->marks[first] & ~TNR_MARK_FIRST);
}

static void unmark(struct tnr_loan *loan, uint64_t first, uint64_t count)
{
	memset(loan->marks + first, 0, count);
	loan->lent -= count;
}

/* ---- Content ---- */

static bool holds_zeros(const uint8_t *page)
{
	static const _Alignas(TNR_LINE_SIZE) uint8_t zeros[TNR_PAGE_SIZE];

	return tnr_page->equal(page, zeros);
}

/* @to is empty, and stays so where that is right. Returns if it copied any. */
static bool copy_pages(uint8_t *to, const uint8_t *from, uint64_t count)
{
	bool any = false;

	for (uint64_t at = 0, end; at < size_of(count);
	     at = end + TNR_PAGE_SIZE) {
		for (end = at;
		     end < size_of(count) && !holds_zeros(from + end);)
			end += TNR_PAGE_SIZE;
		if (end == at)
			continue;
		tnr_syscall(SYS_madvise, to + at, end - at,
			    MADV_POPULATE_WRITE);
		memcpy(to + at, from + at, end - at);
		any = true;
	}
	return any;
}

void tnr_loan_copy_home(const struct tnr_loan *loan, uint64_t first,
			uint64_t count)
{
	copy_pages((uint8_t *)loan->parked + size_of(first),
		   loan->view + size_of(first), count);
}

/* Moves what is lent into the view. Returns whether any of it is not zero. */
static bool move_to_view(const struct tnr_loan *loan)
{
	bool any = false;

	for (uint64_t page = 0, count; page < loan->count; page += count) {
		uint64_t parked = loan->parked + size_of(page);

		count = piece_at(loan, page,
				 tnr_min(page + STEP_PAGES, loan->count));
		if (!loan->marks[page])
			continue;
		tnr_syscall(SYS_madvise, parked, size_of(count),
			    MADV_POPULATE_READ);
		any |= copy_pages(loan->view + size_of(page), (void *)parked,
				  count);
		tnr_area_empty(parked, size_of(count));
	}
	return any;
}

static void move_from_view(const struct tnr_loan *loan)
{
	for (uint64_t page = 0, count; page < loan->count; page += count) {
		count = piece_at(loan, page,
				 tnr_min(page + STEP_PAGES, loan->count));
		if (!loan->marks[page])
			continue;
		/* A fork may have left its copy there. */
		tnr_area_empty(loan->parked + size_of(page), size_of(count));
		tnr_loan_copy_home(loan, page, count);
		tnr_syscall(SYS_madvise, loan->view + size_of(page),
			    size_of(count), MADV_REMOVE);
	}
}

/* ---- Parking ---- */

static bool park_area(struct tnr_loan *loan, uint64_t start, uint64_t end)
{
	uint64_t first = page_at(loan, start),
		 count = page_at(loan, end) - first;
	uint64_t parked = loan->parked + size_of(first);

	if (tnr_area_move_away(start, end - start, parked) < 0)
		return false;
	tnr_syscall(SYS_mprotect, parked, end - start, READ_WRITE);
	memset(loan->marks + first, TNR_MARK_LENT | READ_WRITE, count);
	loan->marks[first] |= TNR_MARK_FIRST;
	loan->lent += count;
	return true;
}

/* Unmaps the part of the reservation that it has not used. */
static bool park(struct tnr_loan *loan, const struct tnr_range *range,
		 const struct tnr_span *inner)
{
	for (size_t i = 0; i < range->count; i++) {
		uint64_t start = tnr_max(range->areas[i].start, inner->start);
		uint64_t end = tnr_min(range->areas[i].end, inner->end);

		if (start < end && !park_area(loan, start, end)) {
			tnr_syscall(SYS_munmap,
				    loan->parked + start - loan->start,
				    inner->end - start);
			return false;
		}
	}
	return true;
}

void tnr_loan_unpark(struct tnr_loan *loan, uint64_t first, uint64_t end,
		     bool all)
{
	for (uint64_t page = first, count; page < end; page += count) {
		uint64_t parked = loan->parked + size_of(page);
		uint8_t mark = loan->marks[page];

		count = piece_at(loan, page, end);
		if (!mark || (mark & TNR_MARK_LOST && !all))
			continue;
		tnr_syscall(SYS_mprotect, parked, size_of(count),
			    mark & TNR_MARK_PROT);
		if (tnr_area_move_back(parked, size_of(count),
				       loan->start + size_of(page)))
			unmark(loan, page, count);
		else
			tnr_syscall(SYS_mprotect, parked, size_of(count),
				    READ_WRITE);
	}
}

/* ---- The end of a loan ---- */

static void free_if_over(struct tnr_loan *loan)
{
	if (!loan->destroyed || loan->lent)
		return;
	tnr_gate_close();
	LIST_REMOVE(loan, link);
	tnr_gate_open();
	loan_count--;
	tnr_syscall(SYS_munmap, loan->view, size_of(loan->count));
	free(loan->marks);
	free(loan);
}

static struct tnr_mapping *next_lent(const struct tnr_loan *loan,
				     uint64_t address)
{
	uint64_t end = loan->start + size_of(loan->count);
	struct tnr_mapping *mapping;

	while ((mapping = tnr_mapping_find(address, end, TNR_MAPPING_OURS)) &&
	       mapping->loan != loan)
		address = mapping->span.end;
	return mapping;
}

static void add_overdue(struct tnr_loan *loan, const struct tnr_span *span)
{
	struct tnr_mapping model = { .span = { .kind = TNR_MAPPING_BORROWED,
					       .prot = span->prot },
				     .loan = loan };
	uint64_t end = page_at(loan, span->end);

	for (uint64_t page = page_at(loan, span->start), count; page < end;
	     page += count) {
		count = piece_at(loan, page, end);
		model.span.start = loan->start + size_of(page);
		model.span.end = model.span.start + size_of(count);
		if (loan->marks[page])
			tnr_mapping_add(&model);
	}
}

/* Parts the loan from the core's memory, and lets the waiting threads go on. */
static void part(struct tnr_loan *loan)
{
	struct tnr_mapping *mapping;
	struct tnr_span span = { .end = loan->start };

	while ((mapping = next_lent(loan, span.end))) {
		span = mapping->span;
		if (loan->lent && span.kind & TNR_MAPPING_GUARDED)
			tnr_memory_unguard(mapping);
		tnr_memory_unmapped(mapping);
		add_overdue(loan, &span);
	}
	loan->pages = NULL;
}

static void mark_lost(struct tnr_loan *loan, const struct tnr_span *span)
{
	for (uint64_t at = span->start; at < span->end; at += TNR_PAGE_SIZE)
		loan->marks[page_at(loan, at)] |= TNR_MARK_LOST;
}

void tnr_loan_lose(struct tnr_loan *loan)
{
	struct tnr_mapping *mapping;

	if (!loan->pages)
		return;
	tnr_memory_protect(NULL, &loan->pages->memory, loan->inner_first,
			   loan->inner_count, TNR_ACCESS_LOST);
	for (uint64_t at = loan->start; (mapping = next_lent(loan, at));
	     at = mapping->span.end)
		mark_lost(loan, &mapping->span);
	tnr_syscall(SYS_madvise, loan->view, size_of(loan->count), MADV_REMOVE);
	part(loan);
}

void tnr_loan_release(struct tnr_loan *loan)
{
	tnr_loan_lose(loan);
	loan->destroyed = true;
	free_if_over(loan);
}

/* Takes all access. Returns false if I/O keeps some. */
static bool withdraw(const struct tnr_loan *loan)
{
	return !tnr_memory_protect(NULL, &loan->pages->memory,
				   loan->inner_first, loan->inner_count,
				   TNR_ACCESS_NONE);
}

void tnr_loan_give_back(struct tnr_port *port tnr_unused,
			struct tnr_memory *memory)
{
	struct tnr_loan *loan = tnr_pages_of(memory)->loan;

	if (!loan->pages)
		return;
	if (!withdraw(loan))
		tnr_io_settle();
	if (withdraw(loan)) {
		tnr_gate_close();
		move_from_view(loan);
		tnr_loan_unpark(loan, 0, loan->count, true);
		/* What could not move, for lack of areas, is overdue. */
		move_to_view(loan);
		tnr_gate_open();
	}
	part(loan);
}

/* ---- What the application does to lent pages ---- */

void tnr_loan_unmapped(const struct tnr_mapping *mapping)
{
	struct tnr_loan *loan = mapping->loan;
	uint64_t first = page_at(loan, mapping->span.start);
	uint64_t size = tnr_mapping_size(mapping);

	tnr_gate_close();
	tnr_syscall(SYS_munmap, loan->parked + size_of(first), size);
	unmark(loan, first, size / TNR_PAGE_SIZE);
	tnr_gate_open();
	free_if_over(loan);
}

void tnr_loan_reprotect(const struct tnr_mapping *mapping, int prot)
{
	struct tnr_loan *loan = mapping->loan;
	uint64_t end = page_at(loan, mapping->span.end);

	for (uint64_t page = page_at(loan, mapping->span.start); page < end;
	     page++)
		loan->marks[page] = (loan->marks[page] & ~TNR_MARK_PROT) |
				    (prot & TNR_MARK_PROT);
}

int tnr_loan_advise(const struct tnr_mapping *mapping, int advice)
{
	struct tnr_loan *loan = mapping->loan;
	uint64_t first = page_at(loan, mapping->span.start);
	uint64_t end = page_at(loan, mapping->span.end);

	loan->marks[first] |= TNR_MARK_FIRST;
	if (end < loan->count && loan->marks[end])
		loan->marks[end] |= TNR_MARK_FIRST;
	return tnr_syscall(SYS_madvise, loan->parked + size_of(first),
			   size_of(end - first), advice);
}

bool tnr_loan_discard(struct tnr_mapping *mapping)
{
	struct tnr_loan *loan = mapping->loan;
	const struct tnr_span span = mapping->span;
	uint64_t first = page_at(loan, span.start),
		 end = page_at(loan, span.end);
	bool whole;

	tnr_gate_close();
	tnr_loan_unpark(loan, first, end, true);
	tnr_gate_open();
	whole = tnr_run_length(loan->marks + first, end - first, 0) ==
		end - first;
	tnr_mapping_remove(mapping);
	add_overdue(loan, &span);
	free_if_over(loan);
	return whole;
}

/* ---- The start of a loan ---- */

static bool is_eligible(const struct tnr_range *range,
			const struct tnr_span *inner)
{
	for (size_t i = 0; i < range->count; i++)
		if (!tnr_area_is_anonymous(&range->areas[i]) ||
		    range->areas[i].prot != READ_WRITE)
			return false;
	return inner->start < inner->end && loan_count < MAX_LOANS &&
	       tnr_mapping_has_room(3) &&
	       !tnr_mapping_find(range->start, range->end, TNR_MAPPING_ANY) &&
	       tnr_area_has_room(SPARE_AREAS + 2 * range->count);
}

static bool is_in_io(const struct tnr_span *span)
{
	return tnr_io_holds(span->start, span->end, tnr_io_settle());
}

/* Returns whether our pages are in place, with nothing enforced. */
static bool replace(struct tnr_loan *loan, const struct tnr_range *range,
		    const struct tnr_mapping *inner, bool *has_content)
{
	const struct tnr_span *span = &inner->span;
	uint64_t size = tnr_mapping_size(inner);
	long parked;

	if (tnr_flight_overlaps(span->start, span->end, TNR_FLIGHT_PLAIN))
		return false;
	/* An area that has never had a page would not join the others again. */
	tnr_syscall(SYS_madvise, span->start, TNR_PAGE_SIZE,
		    MADV_POPULATE_WRITE);
	parked = tnr_syscall(SYS_mmap, NULL, size, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			     0);
	if (parked < 0)
		return false;
	loan->parked = parked - size_of(loan->inner_first);
	if (tnr_memory_freeze(inner)) {
		tnr_syscall(SYS_munmap, parked, size);
		return false;
	}

	if (park(loan, range, span) && !is_in_io(span)) {
		*has_content = move_to_view(loan);
		if (!tnr_memory_map_unguarded(inner))
			return true;
		move_from_view(loan);
	}
	tnr_loan_unpark(loan, 0, loan->count, true);
	tnr_memory_unguard(inner);
	return false;
}

static struct tnr_loan *new_loan(const struct tnr_range *range,
				 const bool whole[2])
{
	uint64_t count = (range->end - range->start) / TNR_PAGE_SIZE;
	struct tnr_memory *memory = tnr_memory_create(NULL, count);
	struct tnr_loan *loan;

	if (!memory)
		return NULL;
	if (!whole[0])
		memory->edges[0] = (uint8_t *)range->start;
	if (!whole[1])
		memory->edges[1] = (uint8_t *)range->end - TNR_PAGE_SIZE;
	loan = tnr_zalloc(sizeof(*loan));
	*loan = (struct tnr_loan){ .pages = tnr_pages_of(memory),
				   .start = range->start,
				   .count = count,
				   .inner_first = !whole[0],
				   .inner_count = count - !whole[0] - !whole[1],
				   .view = memory->view,
				   .marks = tnr_zalloc(count) };
	loan->pages->loan = loan;
	tnr_pin_edges(loan->pages, range);
	LIST_INSERT_HEAD(&tnr_loans, loan, link);
	return loan;
}

int tnr_loan_create(const struct tnr_range *range, const bool whole[2],
		    struct tnr_registration *registration)
{
	struct tnr_mapping model = {
		.span = { .start = range->start + size_of(!whole[0]),
			  .end = range->end - size_of(!whole[1]),
			  .kind = GUARDED_LOAN,
			  .prot = READ_WRITE },
		.first_page = !whole[0],
		.max_prot = READ_WRITE,
	};
	struct tnr_mapping *inner;
	bool forking;

	if (!is_eligible(range, &model.span) || is_in_io(&model.span))
		return -EINVAL;
	loan_count++;
	forking = tnr_inheritance_is_under_way();
	model.loan = forking ? NULL : new_loan(range, whole);
	if (!model.loan) {
		loan_count--;
		return forking ? -EAGAIN : -EINVAL;
	}
	model.pages = model.loan->pages;

	/* First, since from here on the hooks must see it, and threads fault. */
	inner = tnr_mapping_add(&model);
	/* I/O can begin in the moment before the guard is attached. */
	if (replace(model.loan, range, inner, &registration->has_content) &&
	    !tnr_memory_attach(inner) && !is_in_io(&model.span)) {
		tnr_userfault_wake(model.span.start, tnr_mapping_size(inner));
		registration->kind = TNR_REGISTRATION_BORROWED;
		registration->memory = &model.pages->memory;
		return 0;
	}
	part(model.loan);
	tnr_memory_free(model.pages);
	return -EINVAL;
}
