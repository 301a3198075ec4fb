/* SPDX-License-Identifier: MIT */
/* A choice of GPUs, as people write one: "all", "0, 2-3" or "GPU-5fe3...". */
#ifndef TNR_CONFIG_GPUS_H
#define TNR_CONFIG_GPUS_H

#include "lib/base/util.h"

#include <stdio.h>

/* Among a machine's texts: a line for each GPU that is chosen, and not there. */
#define TNR_MISSING_GPUS_TEXT "missing_gpus"

/* With no item it means all. */
struct tnr_config_gpus {
	struct tnr_config_gpu {
		/* As the driver writes one, or empty for the N of /dev/nvidiaN. */
		char uuid[sizeof("GPU-01234567-0123-0123-0123-0123456789ab")];
		uint32_t minor;
	} * items;
	size_t count;
};

/* Leaves @gpus as it is unless @text is valid. The caller frees the items. */
bool tnr_config_gpus_parse(struct tnr_config_gpus *gpus, const char *text,
			   uint32_t last_minor);
bool tnr_config_gpu_is(const struct tnr_config_gpu *gpu, const char *uuid,
		       uint32_t minor);
/* Each item follows a space. */
void tnr_config_gpus_print(const struct tnr_config_gpus *gpus, FILE *out);

#endif
