/* SPDX-License-Identifier: MIT */
/* The controls that put objects into the slots of a file, or make copies of them. */
#ifndef TNR_EXPORT_H
#define TNR_EXPORT_H

#include "lib/abi/plan.h"

struct tnr_export {
	bool imports;
	/* @parent is that of the copies; @file, as the plan has it. */
	uint32_t client, parent, file;
	uint32_t first_slot, count;
	/* One for each slot, in the plan. 0 is none. */
	const uint32_t *handles;
};

bool tnr_plan_export(const struct tnr_plan *plan, struct tnr_export *export);

#endif
