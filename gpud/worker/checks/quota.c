// SPDX-License-Identifier: MIT
/*
 * A key's limits on memory. The listener keeps the sums, so a worker pays there
 * before it lets the driver allocate. A key with no limit costs no message.
 */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

static struct tnr_cost cost_of(const struct tnr_request *request)
{
	const struct tnr_policy *policy = &request->worker->policy;
	struct tnr_cost cost = tnr_plan_cost(&request->plan);

	if (!policy->max_gpu_bytes)
		cost.gpu_bytes = 0;
	if (!policy->max_pinned_bytes)
		cost.pinned_bytes = 0;
	return cost;
}

bool tnr_quota_applies(const struct tnr_request *request)
{
	struct tnr_cost cost = cost_of(request);

	return !tnr_cost_is_zero(&cost);
}

bool tnr_quota_pay(struct tnr_request *request)
{
	struct tnr_cost cost = cost_of(request);

	if (!tnr_cost_is_zero(&cost) &&
	    !tnr_control_agrees(&request->worker->control,
				&(struct tnr_broker_request){
					.kind = TNR_BROKER_PAY, .cost = cost }))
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
	const struct tnr_broker_request request = { .kind = TNR_BROKER_REFUND,
						    .cost = *cost };

	if (!tnr_cost_is_zero(cost))
		tnr_control_tell(&worker->control, &request);
}
