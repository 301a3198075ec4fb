/* SPDX-License-Identifier: MIT */
#ifndef TNR_DRIVER_TOPOLOGY_H
#define TNR_DRIVER_TOPOLOGY_H

#include "lib/abi/machine.h"

/* Adds the text of pci.h for the GPU at @bus_id, if the folder @sysfs shows it. */
void tnr_topology_add(struct tnr_machine *machine, const char *sysfs,
		      const char *bus_id);

#endif
