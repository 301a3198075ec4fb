/* SPDX-License-Identifier: MIT */
/* The GPUs of a machine, as its /proc text describes them. */
#ifndef TNR_ABI_GPUS_H
#define TNR_ABI_GPUS_H

#include "lib/abi/machine.h"

/* The texts are printable ASCII, and empty if the driver does not give them. */
struct tnr_gpu {
	uint32_t minor;
	char node[24], name[96], uuid[48], bus_id[24];
};

/* Fills the first machine->gpu_count, in the order of nvidia-smi. */
void tnr_gpus_describe(const struct tnr_machine *machine,
		       struct tnr_gpu gpus[TNR_MAX_GPUS]);

#endif
