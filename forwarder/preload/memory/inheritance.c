// SPDX-License-Identifier: MIT
/*
 * Our pages are shared, and may be stale, so a child must not get them. Before a
 * fork each is brought up to date and copied to the loan's parked areas. The
 * kernel passes those on as their flags say, MADV_DONTFORK and MADV_WIPEONFORK
 * included. The child moves them into place, and the parent empties them again.
 */
#include "forwarder/preload/memory/inheritance.h"
#include "forwarder/preload/memory/loan.h"
#include "forwarder/preload/service.h"

/*
 * Raised before a fork looks for loans, as their count is before a loan looks
 * here. All four accesses are sequentially consistent.
 */
static atomic_uint forks;

static tnr_thread_local enum {
	NOT_FORKING,
	WITHOUT_COPY,
	WITH_COPY
} forking;

/* The session thread's. One fork at a time has the parked areas. */
static struct tnr_request *waiting;
static bool copy_in_use;

bool tnr_inheritance_is_under_way(void)
{
	return forks;
}

/* Returns whether the loan is done. */
static bool copy_loan(struct tnr_loan *loan)
{
	struct tnr_pages *pages = loan->pages;

	for (uint64_t count; loan->copied < loan->count;
	     loan->copied += count) {
		uint64_t page = loan->copied, left = loan->count - page;
		uint8_t mark = loan->marks[page];
		uint8_t access = pages ? pages->access[page] : TNR_ACCESS_READ;

		if (pages)
			left = tnr_run_length(pages->access + page, left,
					      access);
		count = tnr_run_length(loan->marks + page, left, mark);
		if (!mark || mark & TNR_MARK_LOST)
			continue;
		if (access == TNR_ACCESS_LOST) {
			memset(loan->marks + page, mark | TNR_MARK_LOST, count);
		} else if (access != TNR_ACCESS_NONE) {
			tnr_loan_copy_home(loan, page, count);
		} else {
			if (tnr_service_session)
				tnr_session_fault(tnr_service_session,
						  &pages->memory, page, false);
			return false;
		}
	}
	return true;
}

bool tnr_inheritance_poll(void)
{
	struct tnr_loan *loan;
	unsigned int fetching = 0;

	if (!waiting)
		return false;
	/* Several at once save round trips, but the core follows few walks. */
	LIST_FOREACH(loan, &tnr_loans, link)
		if (!copy_loan(loan) && ++fetching == TNR_WALKS)
			break;
	if (!fetching) {
		tnr_request_complete(waiting, 0);
		waiting = NULL;
	}
	return true;
}

static void serve_prepare(struct tnr_request *request)
{
	if (copy_in_use) {
		tnr_request_complete(request, -EAGAIN);
		return;
	}
	copy_in_use = true;
	waiting = request;
	tnr_inheritance_poll();
}

static void serve_finish(struct tnr_request *request)
{
	struct tnr_loan *loan;

	LIST_FOREACH(loan, &tnr_loans, link) {
		for (uint64_t page = 0, count; page < loan->count;
		     page += count) {
			count = tnr_run_length(loan->marks + page,
					       loan->count - page,
					       loan->marks[page]);
			if (loan->marks[page])
				tnr_area_empty(loan->parked +
						       page * TNR_PAGE_SIZE,
					       count * TNR_PAGE_SIZE);
		}
		loan->copied = 0;
	}
	copy_in_use = false;
	tnr_request_complete(request, 0);
}

void tnr_inheritance_prepare(void)
{
	struct tnr_request request = { .serve = serve_prepare };
	long error = -ESHUTDOWN;

	forks++;
	while (tnr_loan_count() &&
	       (error = tnr_request_run(&request)) == -EAGAIN)
		tnr_syscall(SYS_sched_yield);
	forking = error ? WITHOUT_COPY : WITH_COPY;
}

void tnr_inheritance_finish(void)
{
	struct tnr_request request = { .serve = serve_finish };

	if (forking == WITH_COPY)
		tnr_request_run(&request);
	if (forking != NOT_FORKING)
		forks--;
	forking = NOT_FORKING;
}

void tnr_inheritance_take(void)
{
	struct tnr_loan *loan;

	if (forking == WITH_COPY)
		LIST_FOREACH(loan, &tnr_loans, link)
			tnr_loan_unpark(loan, 0, loan->count, false);
	forking = NOT_FORKING;
	forks = 0;
	waiting = NULL;
	copy_in_use = false;
}
