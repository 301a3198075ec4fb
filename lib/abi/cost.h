/* SPDX-License-Identifier: MIT */
/* How much memory a call asks the driver for. */
#ifndef TNR_COST_H
#define TNR_COST_H

#include "lib/abi/plan.h"

struct tnr_cost {
	uint64_t gpu_bytes, pinned_bytes;
};

struct tnr_cost tnr_plan_cost(const struct tnr_plan *plan);
/* Whether it wants many pages in one piece, and so may be only a first try. */
bool tnr_plan_has_fallback(const struct tnr_plan *plan);

static inline bool tnr_cost_is_zero(const struct tnr_cost *cost)
{
	return !cost->gpu_bytes && !cost->pinned_bytes;
}

static inline void tnr_cost_deduct(struct tnr_cost *held,
				   const struct tnr_cost *cost)
{
	held->gpu_bytes -= tnr_min(held->gpu_bytes, cost->gpu_bytes);
	held->pinned_bytes -= tnr_min(held->pinned_bytes, cost->pinned_bytes);
}

#endif
