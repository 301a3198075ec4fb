/* SPDX-License-Identifier: MIT */
/*
 * A debugger reads and writes more memory in one control than a frame holds. Such
 * a control is sent several times, each for a part of the memory.
 */
#ifndef TNR_RM_PARTS_H
#define TNR_RM_PARTS_H

#include "forwarder/port.h"
#include "lib/abi/nvidia.h"
#include "lib/abi/plan.h"

/* Starts zeroed, and stays so for any other call. */
struct tnr_parts {
	struct nv_debug_access whole;
	uint32_t done;
	/* Of a read: what has come so far. */
	struct tnr_buffer read;
};

/* For a control's parameters, before they are expanded: has them name the next part. */
void tnr_parts_narrow(struct tnr_parts *parts, struct tnr_plan *plan);
/*
 * For its answer. If a part is left, it returns true, and the plan ends with the
 * parameters again. @changed is as for tnr_plan_get().
 */
bool tnr_parts_advance(struct tnr_parts *parts, struct tnr_plan *plan,
		       int result, unsigned int *changed);
/* After the last: sets @write, and returns true, if the caller gets any bytes. */
bool tnr_parts_result(const struct tnr_parts *parts, struct tnr_write *write);

#endif
