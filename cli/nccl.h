/* SPDX-License-Identifier: MIT */
/* The GPU host's PCI tree, in the file that NCCL reads in place of sysfs. */
#ifndef TNR_CLI_NCCL_H
#define TNR_CLI_NCCL_H

#include "cli/store.h"
#include "lib/abi/pci.h"

/* For containers, which may start before /run has been filled. */
#define TNR_STORED_TOPOLOGY TNR_SYSTEM_STORE "/.topology.xml"

/* These log why they fail. The first sorts @paths. */
bool tnr_nccl_write(const char *file, struct tnr_pci_path *paths,
		    unsigned int count);
/* Gives it to every program, or takes it away for a @machine of NULL. */
bool tnr_nccl_update_system(const struct tnr_machine *machine);

#endif
