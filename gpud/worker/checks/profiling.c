// SPDX-License-Identifier: MIT
#include "gpud/worker/checks/profiling.h"
#include "gpud/worker/worker.h"

bool tnr_profiling_admit(struct tnr_request *request)
{
	const struct tnr_row *row = request->plan.inner ?: request->plan.row;

	return row->capability != TNR_CAPABILITY_PROFILING ||
	       request->worker->policy.profiling ||
	       tnr_ioctl_refuse(
		       request, TNR_STATUS_NO_PROFILING,
		       "it is for profilers and debuggers, whose key needs 'profiling = yes'");
}
