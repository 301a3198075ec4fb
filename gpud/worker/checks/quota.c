// SPDX-License-Identifier: MIT
/*
 * A key's limits on memory. The listener keeps the sums, so a worker pays there
 * before it lets the driver allocate. A key with no limit costs no message.
 *
 * Managed memory counts as GPU memory, whole and from when it is mapped, since UVM
 * moves it to the GPU unasked.
 */
#include "gpud/worker/checks/quota.h"
#include "gpud/counters.h"
#include "lib/abi/memory_info.h"
#include "lib/abi/nvidia.h"

#include <errno.h>

#define PAST_GPU_LIMIT "it would pass the key's limit on GPU memory"

static struct tnr_cost limited_part(const struct tnr_worker *worker,
				    struct tnr_cost cost)
{
	if (!worker->policy.max_gpu_bytes)
		cost.gpu_bytes = 0;
	if (!worker->policy.max_pinned_bytes)
		cost.pinned_bytes = 0;
	return cost;
}

bool tnr_quota_applies(const struct tnr_request *request)
{
	const struct tnr_cost cost =
		limited_part(request->worker, tnr_plan_cost(&request->plan));

	return !tnr_cost_is_zero(&cost);
}

/*
 * mmap() gets no answer, but libcuda follows each with this call. It must fail with an
 * errno: libcuda goes on after a status, and then fails all later managed allocations.
 */
static bool follows_refusal(const struct tnr_request *request)
{
	const struct nv_uvm_range *range =
		tnr_plan_uvm(&request->plan, NV_UVM_VALIDATE_VA_RANGE);

	return range && range->base &&
	       range->base == request->worker->control.refused_at;
}

bool tnr_quota_pay(struct tnr_request *request)
{
	const struct tnr_cost cost = tnr_plan_cost(&request->plan);
	const struct tnr_broker_request payment = {
		.kind = TNR_BROKER_PAY,
		.cost = limited_part(request->worker, cost),
	};

	if (follows_refusal(request)) {
		request->error = -ENOMEM;
		return tnr_ioctl_refuse(request, NV_ERR_NO_MEMORY,
					PAST_GPU_LIMIT);
	}
	if (!tnr_cost_is_zero(&payment.cost) &&
	    !tnr_control_agrees(&request->worker->control, &payment))
		return tnr_ioctl_refuse(
			request, NV_ERR_NO_MEMORY,
			cost.gpu_bytes ?
				PAST_GPU_LIMIT :
				"it would pass the key's limit on pinned memory");
	request->paid = cost;
	tnr_count_memory(&cost, 1);
	return true;
}

void tnr_quota_refund(struct tnr_worker *worker, const struct tnr_cost *cost)
{
	const struct tnr_broker_request request = {
		.kind = TNR_BROKER_REFUND,
		.cost = limited_part(worker, *cost),
	};

	tnr_count_memory(cost, -1);
	if (!tnr_cost_is_zero(&request.cost))
		tnr_control_tell(&worker->control, &request);
}

bool tnr_quota_map(struct tnr_worker *worker,
		   const struct tnr_real_region *region)
{
	const struct tnr_cost cost = { .gpu_bytes =
					       region->pages * TNR_PAGE_SIZE };

	if (worker->policy.max_gpu_bytes &&
	    !tnr_control_spend(&worker->control, &cost)) {
		worker->control.refused_at = (uintptr_t)region->base;
		return false;
	}
	if (worker->control.refused_at == (uintptr_t)region->base)
		worker->control.refused_at = 0;
	tnr_count_memory(&cost, 1);
	return true;
}

void tnr_quota_unmap(struct tnr_worker *worker,
		     const struct tnr_real_region *region)
{
	const struct tnr_cost cost = { .gpu_bytes =
					       region->pages * TNR_PAGE_SIZE };

	if (region->backing == TNR_BACKING_MANAGED && region->base)
		tnr_quota_refund(worker, &cost);
}

static uint64_t ask_room(struct tnr_worker *worker)
{
	const struct tnr_broker_request request = { .kind = TNR_BROKER_HELD };
	const uint64_t limit = worker->policy.max_gpu_bytes;
	struct tnr_cost held = { .gpu_bytes = limit };

	tnr_control_ask(&worker->control, &request, &held, sizeof(held), NULL);
	return limit - tnr_min(held.gpu_bytes, limit);
}

static void show_in_list(struct tnr_worker *worker, struct nv_fb_info *list,
			 size_t count)
{
	for (struct nv_fb_info *info = list; info < list + count; info++) {
		switch (info->index) {
		case NV_FB_RAM_SIZE:
		case NV_FB_TOTAL_RAM_SIZE:
		case NV_FB_HEAP_SIZE:
		case NV_FB_MAPPABLE_HEAP_SIZE:
		case NV_FB_USABLE_RAM_SIZE:
			info->kib = tnr_min(info->kib,
					    worker->policy.max_gpu_bytes >> 10);
			break;
		case NV_FB_LARGEST_FREE_REGION_SIZE:
		case NV_FB_HEAP_FREE:
			info->kib = tnr_min(info->kib, ask_room(worker) >> 10);
			break;
		default:
			break;
		}
	}
}

static void lower(void *base, size_t at, uint64_t most)
{
	tnr_put64(base, at, tnr_min(tnr_get64(base, at), most));
}

void tnr_quota_show(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	const struct tnr_piece *last = &plan->pieces[plan->count - 1];
	void *heap = tnr_plan_escape(plan, NV_ESC_RM_VID_HEAP_CONTROL);
	uint32_t *count =
		tnr_plan_control(plan, NV_FB_GET_INFO_V2, sizeof(*count));
	struct tnr_worker *worker = request->worker;

	if (!worker->policy.max_gpu_bytes)
		return;
	if (count)
		show_in_list(worker, (void *)(count + 1),
			     tnr_min(*count,
				     (last->size - sizeof(*count)) /
					     sizeof(struct nv_fb_info)));
	/* The call, its parameters, and the list. */
	if (tnr_plan_control(plan, NV_FB_GET_INFO, 0) && plan->count == 3)
		show_in_list(worker, (void *)last->data,
			     last->size / sizeof(struct nv_fb_info));
	if (heap && tnr_get32(heap, NV_HEAP_FUNCTION_AT) == NV_HEAP_INFO) {
		lower(heap, NV_HEAP_TOTAL_AT, worker->policy.max_gpu_bytes);
		lower(heap, NV_HEAP_FREE_AT, ask_room(worker));
	}
}
