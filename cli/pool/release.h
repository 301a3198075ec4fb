/* SPDX-License-Identifier: MIT */
/* When a holder has its processes parked, and when it gives the GPUs back. */
#ifndef TNR_POOL_RELEASE_H
#define TNR_POOL_RELEASE_H

#include "cli/pool/bids.h"

/* Starts zeroed, but for the first. */
struct tnr_release {
	/* The client's own idle-release. */
	uint64_t idle_seconds;
	/* When a process last had the GPUs, or asked for them; 0 after parking. */
	uint64_t busy_at;
	/* The child that parks; when the next is due; and whether the last has failed. */
	pid_t parker;
	uint64_t park_at;
	bool cannot_park;
};

/* For each turn, under the bids' lock. It sets all->may_return. */
void tnr_release_consider(struct tnr_release *release, struct tnr_bids *all);

#endif
