/* SPDX-License-Identifier: MIT */
/* What a process has on its GPUs, as far as it matters for moving it. */
#ifndef TNR_RM_INVENTORY_H
#define TNR_RM_INVENTORY_H

#include "forwarder/core/rm/rm.h"
#include "uapi/tnr_park.h"

/* Starts zeroed. */
struct tnr_inventory {
	/* By client and handle. The object may have gone with its parent. */
	struct tnr_map objects;
	uint32_t gpu_count;
	struct tnr_inventory_gpu {
		uint8_t uuid[16];
		/* An object under its device, once it has a context. */
		uint32_t client, space;
	} gpus[TNR_PARK_MAX_GPUS];
};

/* For each ioctl that has succeeded. */
void tnr_inventory_note(struct tnr_inventory *inventory,
			const struct tnr_rm *rm, const struct tnr_plan *plan);
void tnr_inventory_count(const struct tnr_inventory *inventory,
			 const struct tnr_rm *rm,
			 struct tnr_park_inventory *result);
void tnr_inventory_clear(struct tnr_inventory *inventory);

/*
 * Once no file is open, only pinned memory ties a session to its worker. The
 * first says whether that is so. The second starts to fetch that memory, and
 * returns whether all of it is here, and no longer shared.
 */
bool tnr_rm_has_only_pinned(const struct tnr_rm *rm);
bool tnr_rm_gather(struct tnr_rm *rm);

#endif
