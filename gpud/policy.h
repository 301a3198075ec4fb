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
	/* A lease's GPUs, which the client knows by their place here. */
	uint32_t leased_count;
	uint32_t leased_minors[TNR_MAX_GPUS];
	/* It gets neither memory nor a channel on any GPU. */
	bool only_watches;
};

static inline bool tnr_policy_denies(const struct tnr_policy *policy,
				     uint32_t node)
{
	for (uint32_t i = 0; i < policy->denied_count; i++)
		if (policy->denied_minors[i] == node)
			return true;
	return false;
}

/* Copies what is not denied. @part shares its texts with @whole. */
void tnr_policy_filter(const struct tnr_policy *policy,
		       const struct tnr_machine *whole,
		       struct tnr_machine *part);
/* Encodes such a @part, with the minors by which the client knows its GPUs. */
void tnr_policy_show(const struct tnr_policy *policy,
		     const struct tnr_machine *part, struct tnr_buffer *out);
uint32_t tnr_policy_shown_minor(const struct tnr_policy *policy,
				uint32_t minor);
/* The node that a client means, or TNR_NO_MINOR. */
uint32_t tnr_policy_real_node(const struct tnr_policy *policy, uint32_t node);

#endif
