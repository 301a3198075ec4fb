/* SPDX-License-Identifier: MIT */
/*
 * Private memory of the application's in whose place our pages lie. For the
 * session thread, except where it says otherwise.
 */
#ifndef TNR_PRELOAD_LOAN_H
#define TNR_PRELOAD_LOAN_H

#include "forwarder/preload/memory/area.h"
#include "forwarder/preload/memory/memory.h"

#include <sys/mman.h>

/* In a page's mark, beside its protection. One that is no longer lent has 0. */
#define TNR_MARK_PROT (PROT_READ | PROT_WRITE)
#define TNR_MARK_LENT 0x10
/* A parked area may start here, and one mremap() moves only one. */
#define TNR_MARK_FIRST 0x20
/* Nobody may have its content, a forked child included. */
#define TNR_MARK_LOST 0x40

struct tnr_loan {
	LIST_ENTRY(tnr_loan) link;
	/* NULL once the core has let go. What is still lent is then overdue. */
	struct tnr_pages *pages;
	/* The core may still read the view until it destroys the memory. */
	bool destroyed;
	/* The registered range, with its edges. Pages are counted from here. */
	uint64_t start, count;
	/* Those that are not pinned in place. */
	uint64_t inner_first, inner_count;
	uint8_t *view;
	/* Where the application's own areas wait, empty, at the same offsets. */
	uint64_t parked;
	uint8_t *marks;
	uint64_t lent;
	/* For the fork under way: the pages before this one have been copied. */
	uint64_t copied;
};

/* It changes only behind the gate, or while no fork is under way. */
extern LIST_HEAD(tnr_loan_list, tnr_loan) tnr_loans;

void tnr_loan_init(void);
/* For any thread. */
unsigned int tnr_loan_count(void);

/*
 * Returns 0, -EAGAIN during a fork, or -EINVAL if @range must be pinned in place
 * instead. Its areas may have changed then. A first or last page is lent only if
 * it is @whole. Other data there could be this thread's own, or the buffer of a
 * system call that cannot wait.
 */
int tnr_loan_create(const struct tnr_range *range, const bool whole[2],
		    struct tnr_registration *registration);
void tnr_loan_give_back(struct tnr_port *port, struct tnr_memory *memory);
/* Unless it has been given back, it is LOST. */
void tnr_loan_lose(struct tnr_loan *loan);
/* The same, and its memory is about to be freed. Takes over the view. */
void tnr_loan_release(struct tnr_loan *loan);

/* These take a mapping that has a loan. */
/* The application has unmapped it. */
void tnr_loan_unmapped(const struct tnr_mapping *mapping);
void tnr_loan_reprotect(const struct tnr_mapping *mapping, int prot);
/* For advice that sets a flag. Returns 0 or a negative errno. */
int tnr_loan_advise(const struct tnr_mapping *mapping, int advice);
/* Takes an overdue one, whose content is not wanted, and removes it. */
bool tnr_loan_discard(struct tnr_mapping *mapping);

/* Copies lent pages from the view to the parked areas. */
void tnr_loan_copy_home(const struct tnr_loan *loan, uint64_t first,
			uint64_t count);
/* Moves parked areas back in place, those of lost pages only if @all. */
void tnr_loan_unpark(struct tnr_loan *loan, uint64_t first, uint64_t end,
		     bool all);

#endif
