// SPDX-License-Identifier: MIT
#include "gpud/driver/topology.h"
#include "lib/abi/pci.h"

#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>

/* Leaves the first line, or nothing. */
static void read_line(const char *folder, const char *name, char *line,
		      size_t size)
{
	tnr_scoped char *path = tnr_format("%s/%s", folder, name);

	tnr_read_file(path, line, size);
	*strchrnul(line, '\n') = '\0';
}

static void read_device(struct tnr_pci_device *device, const char *folder)
{
	char line[32];

	snprintf(device->address, sizeof(device->address), "%s",
		 strrchr(folder, '/') + 1);
	for (int which = 0; which < TNR_PCI_NUMBERS; which++) {
		read_line(folder, tnr_pci_files[which].name, line,
			  sizeof(line));
		device->numbers[which] = strtol(line, NULL, 0);
	}
	read_line(folder, "max_link_speed", device->link_speed,
		  sizeof(device->link_speed));
}

/* The family is NCCL's, which differs from that of /proc/cpuinfo. */
static void read_cpu(struct tnr_pci_path *path)
{
	unsigned int vendor[3], version, unused[3];

	__cpuid(0, unused[0], vendor[0], vendor[2], vendor[1]);
	memcpy(path->cpu_vendor, vendor, sizeof(vendor));
	__cpuid(1, version, unused[0], unused[1], unused[2]);
	path->cpu_family = (version >> 8 & 0xf) + (version >> 16 & 0xff0);
	path->cpu_model = (version >> 4 & 0xf) + (version >> 12 & 0xf0);
}

void tnr_topology_add(struct tnr_machine *machine, const char *sysfs,
		      const char *bus_id)
{
	tnr_scoped char *link =
		tnr_format("%s/bus/pci/devices/%s", sysfs, bus_id);
	tnr_scoped char *name = tnr_format(TNR_PCI_TEXT, bus_id);
	tnr_scoped char *folder = realpath(link, NULL);
	struct tnr_pci_device *devices;
	tnr_scoped char *text = NULL;
	struct tnr_pci_path path = { 0 };

	/* A device's folder lies in that of its bridge. */
	while (folder && path.count < TNR_MAX_PCI_DEPTH &&
	       strrchr(folder, '/') &&
	       tnr_pci_is_address(strrchr(folder, '/') + 1)) {
		devices = path.devices;
		memmove(devices + 1, devices, path.count++ * sizeof(*devices));
		read_device(devices, folder);
		*strrchr(folder, '/') = '\0';
	}
	if (!path.count)
		return;
	read_cpu(&path);
	text = tnr_pci_print(&path);
	tnr_machine_add_text(machine, name, text, strlen(text));
}
