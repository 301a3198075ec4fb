/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_REGISTRATION_H
#define TNR_REGISTRATION_H

#include "caller_op.h"
#include "memory.h"

struct tnr_registration {
	enum tnr_nl_registration kind;
	/* Referred to and, unless pinned, used until it is reported. */
	struct tnr_memory *memory;
	unsigned long first;
	bool has_content;
};

/* Registers the range of the current process that @op names. */
int tnr_register(struct tnr_registration *registration,
		 struct tnr_session *session, const struct tnr_caller_op *op);
/* The result is posted, so faults and unmapping may be reported after it. */
void tnr_registration_reported(struct tnr_registration *registration);

#endif
