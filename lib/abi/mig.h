/* SPDX-License-Identifier: MIT */
/*
 * To use a MIG instance, a process shows the driver an open node of
 * /dev/nvidia-caps. A file under /proc/driver/nvidia gives that node's minor, and
 * a machine has such a text for each instance that it serves.
 */
#ifndef TNR_MIG_H
#define TNR_MIG_H

#include "lib/abi/machine.h"

#define TNR_MIG_MINORS 8192
#define TNR_MIG_NODE "/dev/nvidia-caps/nvidia-cap%u"
#define TNR_NO_COMPUTE_INSTANCE UINT32_MAX

/* A GPU instance, or a compute instance inside it. @gpu is that GPU's minor. */
struct tnr_mig_instance {
	uint32_t gpu, gpu_instance, compute_instance;
};

/* Whether @path, below /proc/driver/nvidia, is an instance's file. */
bool tnr_mig_parse_path(const char *path, struct tnr_mig_instance *instance);
/* The minor that such a file states, or TNR_NO_MINOR. */
uint32_t tnr_mig_parse_minor(const char *text, size_t size);

/* Returns as tnr_machine_add_text() does. */
int tnr_mig_add(struct tnr_machine *machine,
		const struct tnr_mig_instance *instance, uint32_t minor);
/* Counts through the instances' minors. TNR_NO_MINOR follows the last. */
uint32_t tnr_mig_minor_at(const struct tnr_machine *machine,
			  unsigned int index);

#endif
