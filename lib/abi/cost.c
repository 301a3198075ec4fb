// SPDX-License-Identifier: MIT
#include "lib/abi/cost.h"
#include "lib/abi/nvidia.h"

/* More than any host has, and small enough to round up. */
#define LARGEST_SIZE (1ULL << 60)
#define LARGEST_PAGE (2UL << 20)

static uint64_t whole_pages(uint64_t size)
{
	return ROUND_UP(tnr_min(size, LARGEST_SIZE), TNR_PAGE_SIZE);
}

static struct tnr_cost cost_of_heap(const void *heap)
{
	uint32_t location = NV_ATTR_LOCATION(tnr_get32(heap, NV_HEAP_ATTR_AT));
	uint64_t size = whole_pages(tnr_get64(heap, NV_HEAP_SIZE_AT));

	if (tnr_get32(heap, NV_HEAP_FUNCTION_AT) != NV_HEAP_ALLOC_SIZE ||
	    tnr_get32(heap, NV_HEAP_FLAGS_AT) & NV_HEAP_FLAG_VIRTUAL)
		return (struct tnr_cost){ 0 };
	/* Left to choose, the driver tries video memory first. */
	if (location == NV_LOCATION_SYSTEM)
		return (struct tnr_cost){ .pinned_bytes = size };
	return (struct tnr_cost){ .gpu_bytes = size };
}

struct tnr_cost tnr_plan_cost(const struct tnr_plan *plan)
{
	const struct nv_rm_alloc_memory *memory =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	const void *params = tnr_plan_params(plan, NV_MEMORY_SIZE_AT + 8);
	uint64_t size =
		params ? whole_pages(tnr_get64(params, NV_MEMORY_SIZE_AT)) : 0;
	struct tnr_cost cost = { 0 };

	if (memory && !nv_asks_size(memory))
		cost.pinned_bytes =
			whole_pages(tnr_min(memory->limit, LARGEST_SIZE) + 1);
	else if (heap)
		cost = cost_of_heap(heap);
	else if (alloc && (alloc->class_id == NV01_MEMORY_SYSTEM ||
			   alloc->class_id == NV01_MEMORY_DEVICELESS))
		cost.pinned_bytes = size;
	else if (alloc && alloc->class_id == NV01_MEMORY_LOCAL_USER)
		cost.gpu_bytes = size;
	return cost;
}

bool tnr_plan_has_fallback(const struct tnr_plan *plan)
{
	const void *params = tnr_plan_params(plan, NV_MEMORY_SIZE_AT + 8);

	return params && tnr_get64(params, NV_MEMORY_SIZE_AT) > LARGEST_PAGE &&
	       !(tnr_get32(params, NV_MEMORY_ATTR_AT) & NV_ATTR_NONCONTIGUOUS);
}
