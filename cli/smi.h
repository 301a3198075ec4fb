/* SPDX-License-Identifier: MIT */
/* The nvidia-smi that every user of an attached machine finds. */
#ifndef TNR_CLI_SMI_H
#define TNR_CLI_SMI_H

#include "cli/store.h"

#define TNR_SMI_LINK "/usr/local/bin/nvidia-smi"
#define TNR_SMI_FOLDER TNR_SYSTEM_STORE "/.smi"
/* The sysfs of each GPU host so far, and a link to the one that it sees. */
#define TNR_SMI_TREES TNR_SMI_FOLDER "/pci"
#define TNR_SMI_SYSFS TNR_SMI_TREES "/current"

/* These log why they fail. */
bool tnr_smi_show(void);
bool tnr_smi_hide(void);

#endif
