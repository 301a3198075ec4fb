/* SPDX-License-Identifier: MIT */
/* What quota.c does beside charging for objects. */
#ifndef TNR_CHECKS_QUOTA_H
#define TNR_CHECKS_QUOTA_H

#include "gpud/worker/worker.h"

/*
 * For the main thread, once managed memory is mapped, and before a region goes. After
 * a refusal the region must be unmapped, and the call that follows it fails.
 */
bool tnr_quota_map(struct tnr_worker *worker,
		   const struct tnr_real_region *region);
void tnr_quota_unmap(struct tnr_worker *worker,
		     const struct tnr_real_region *region);

/* In a job, after a success: shows the key's limit as the GPU's memory. */
void tnr_quota_show(struct tnr_request *request);

#endif
