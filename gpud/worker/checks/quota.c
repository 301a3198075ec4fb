// SPDX-License-Identifier: MIT
/*
 * A key's limits on memory. The listener keeps the sums, so a worker pays there
 * before it lets the driver allocate. A key with no limit costs no message.
 */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/* More than any host has, and small enough to round up. */
#define LARGEST_SIZE (1ULL << 60)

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

static struct tnr_cost cost_of(const struct tnr_request *request)
{
	const struct tnr_policy *policy = &request->worker->policy;
	const struct tnr_plan *plan = &request->plan;
	const struct nv_rm_alloc_memory *memory =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	const void *params = tnr_plan_params(plan, NV_MEMORY_SIZE_AT + 8);
	uint64_t size =
		params ? whole_pages(tnr_get64(params, NV_MEMORY_SIZE_AT)) : 0;
	struct tnr_cost cost = { 0 };

	if (memory)
		cost.pinned_bytes =
			whole_pages(tnr_min(memory->limit, LARGEST_SIZE) + 1);
	else if (heap)
		cost = cost_of_heap(heap);
	else if (alloc && alloc->class_id == NV01_MEMORY_SYSTEM)
		cost.pinned_bytes = size;
	else if (alloc && alloc->class_id == NV01_MEMORY_LOCAL_USER)
		cost.gpu_bytes = size;

	if (!policy->max_gpu_bytes)
		cost.gpu_bytes = 0;
	if (!policy->max_pinned_bytes)
		cost.pinned_bytes = 0;
	return cost;
}

static bool ask(const struct tnr_worker *worker, enum tnr_broker_kind kind,
		const struct tnr_cost *cost)
{
	const struct tnr_broker_request request = { .kind = kind,
						    .cost = *cost };

	return tnr_cost_is_zero(cost) ||
	       tnr_broker_agrees(worker->control, &request);
}

bool tnr_quota_applies(const struct tnr_request *request)
{
	struct tnr_cost cost = cost_of(request);

	return !tnr_cost_is_zero(&cost);
}

bool tnr_quota_pay(struct tnr_request *request)
{
	struct tnr_cost cost = cost_of(request);

	if (!ask(request->worker, TNR_BROKER_PAY, &cost))
		return tnr_ioctl_refuse(
			request, NV_ERR_NO_MEMORY,
			cost.gpu_bytes ?
				"it would pass the key's limit on GPU memory" :
				"it would pass the key's limit on pinned memory");
	request->paid = cost;
	return true;
}

void tnr_quota_refund(struct tnr_worker *worker, const struct tnr_cost *cost)
{
	ask(worker, TNR_BROKER_REFUND, cost);
}
