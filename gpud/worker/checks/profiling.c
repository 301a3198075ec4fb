// SPDX-License-Identifier: MIT
#include "gpud/worker/checks/profiling.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/*
 * libcuda makes a debugger for each context of its own. That of cuda-gdb is for
 * another process, which would hang if it were refused only half way.
 */
static bool debugs_another(const struct tnr_request *request)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(&request->plan, NV_ESC_RM_ALLOC);
	const void *params =
		tnr_plan_params(&request->plan, NV_DEBUGGED_CLIENT_AT + 4);
	const uint32_t client =
		params ? tnr_get32(params, NV_DEBUGGED_CLIENT_AT) : 0;

	return alloc && alloc->class_id == GT200_DEBUGGER && client &&
	       !tnr_object_find(&request->worker->objects.tree, client, 0);
}

bool tnr_profiling_admit(struct tnr_request *request)
{
	const struct tnr_row *row = request->plan.inner ?: request->plan.row;

	return (row->capability != TNR_CAPABILITY_PROFILING &&
		!debugs_another(request)) ||
	       request->worker->policy.profiling ||
	       tnr_ioctl_refuse(
		       request, TNR_STATUS_NO_PROFILING,
		       "it is for profilers and debuggers, whose key needs 'profiling = yes'");
}
