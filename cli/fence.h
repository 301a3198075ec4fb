/* SPDX-License-Identifier: MIT */
#ifndef TNR_CLI_FENCE_H
#define TNR_CLI_FENCE_H

#include "lib/config/client.h"

#include <stdbool.h>

/*
 * Keeps this process and all that it starts from GPUs of this machine, if it has
 * any but those of @config. Logs why it fails.
 */
bool tnr_fence_local_gpus(const struct tnr_client_config *config);

#endif
