/* SPDX-License-Identifier: MIT */
/* The MIG instances that the GPU host has now. */
#ifndef TNR_INSTANCES_H
#define TNR_INSTANCES_H

#include "lib/abi/mig.h"

struct tnr_instances {
	unsigned int count;
	struct tnr_found_instance {
		struct tnr_mig_instance instance;
		uint32_t minor;
	} all[TNR_MAX_MIG_TEXTS];
};

/* @folder is /proc/driver/nvidia. Returns false if not all of them fit. */
bool tnr_instances_find(struct tnr_instances *found, const char *folder);

#endif
