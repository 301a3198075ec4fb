/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_CLAIM_H
#define TNR_CLAIM_H

#include "caller_op.h"
#include "memory.h"

struct tnr_claim {
	enum tnr_nl_claim kind;
	/* Referred to and, unless pinned, used until tnr_claim_reported(). */
	struct tnr_memory *memory;
	unsigned long first;
	bool has_content;
};

/* Claims the range of the current process that @errand names. */
int tnr_claim_make(struct tnr_claim *claim, struct tnr_session *session,
		   const struct tnr_errand *errand);
/* The result is posted, so faults and unmapping may be reported after it. */
void tnr_claim_reported(struct tnr_claim *claim);

#endif
