/* SPDX-License-Identifier: MIT */
/* What one client's key allows. The listener hands it to each of its workers. */
#ifndef TNR_POLICY_H
#define TNR_POLICY_H

#include "lib/abi/machine.h"

struct tnr_policy {
	/* Empty for a client without a key. All those count as one. */
	char name[64];
	/* Workers run as this user and group; with 0, as nobody if they can. */
	uint32_t uid;
	/* For all of the key's processes together. 0: no limit. */
	uint64_t max_gpu_bytes, max_pinned_bytes;
	/* Register access and counters, for profilers and debuggers. */
	bool profiling;
	/* The GPUs of this host that the key may not use, by minor. */
	uint32_t denied_count;
	uint32_t denied_minors[TNR_MAX_GPUS];
};

static inline bool tnr_policy_denies(const struct tnr_policy *policy,
				     uint32_t node)
{
	for (uint32_t i = 0; i < policy->denied_count; i++)
		if (policy->denied_minors[i] == node)
			return true;
	return false;
}

#endif
