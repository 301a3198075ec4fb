/* SPDX-License-Identifier: MIT */
#ifndef TNR_CLI_SYSFS_H
#define TNR_CLI_SYSFS_H

#include "lib/abi/machine.h"

/*
 * Has NVML and NCCL in this process's children see the PCI tree of @machine, by a
 * folder in the user's cache. Without one they see this machine's, and it logs why.
 */
void tnr_sysfs_use(const struct tnr_machine *machine);
/* The same for NCCL and nvidia-smi on an attached machine. Logs why it fails. */
bool tnr_sysfs_update_system(const struct tnr_machine *machine);

#endif
