/* SPDX-License-Identifier: MIT */
/*
 * Where a GPU is on its host's PCI tree. A machine has this as the text "pci" in
 * each GPU's folder: a line for the CPU, and one for each device down to the GPU.
 */
#ifndef TNR_PCI_H
#define TNR_PCI_H

#include "lib/abi/machine.h"

#define TNR_PCI_TEXT "gpus/%s/pci"
#define TNR_MAX_PCI_DEPTH 12
#define TNR_PCI_ADDRESS_SIZE sizeof("0000:00:00.0")

/* Where NCCL looks for a description of the tree, unless it is told of one. */
#define TNR_NCCL_FOLDER "/var/run/nvidia-topologyd"
#define TNR_NCCL_FILE "virtualTopology.xml"
#define TNR_NCCL_TOPOLOGY TNR_NCCL_FOLDER "/" TNR_NCCL_FILE
/* Under "run", this names a folder with that file and with a sysfs of the tree. */
#define TNR_PCI_VARIABLE "TNR_PCI_FOLDER"
/* If this is 1, the preload library shows that tree, and leaves the GPUs alone. */
#define TNR_PCI_ONLY_VARIABLE "TNR_PCI_ONLY"

enum tnr_pci_number {
	TNR_PCI_CLASS,
	TNR_PCI_VENDOR,
	TNR_PCI_DEVICE,
	TNR_PCI_SUBSYSTEM_VENDOR,
	TNR_PCI_SUBSYSTEM_DEVICE,
	TNR_PCI_REVISION,
	TNR_PCI_NUMA_NODE,
	TNR_PCI_LINK_WIDTH,
	/* The buses behind a bridge. */
	TNR_PCI_FIRST_BUS,
	TNR_PCI_LAST_BUS,
	TNR_PCI_NUMBERS,
};

/* A number's file in sysfs, and its hexadecimal digits there; 0 for decimal. */
extern const struct tnr_pci_file {
	const char *name;
	int digits;
} tnr_pci_files[TNR_PCI_NUMBERS];

struct tnr_pci_device {
	char address[TNR_PCI_ADDRESS_SIZE];
	int numbers[TNR_PCI_NUMBERS];
	/* Such as "32.0 GT/s PCIe", or empty. */
	char link_speed[24];
};

/* Its strings hold only letters, digits and " ./:". */
struct tnr_pci_path {
	char cpu_vendor[13];
	int cpu_family, cpu_model;
	/* From the root down. */
	unsigned int count;
	struct tnr_pci_device devices[TNR_MAX_PCI_DEPTH];
};

bool tnr_pci_is_address(const char *text);
/* As sysfs has it, but for the end of the line. */
void tnr_pci_spell(const struct tnr_pci_device *device,
		   enum tnr_pci_number which, char text[16]);

/* The caller frees the text. */
char *tnr_pci_print(const struct tnr_pci_path *path);
bool tnr_pci_parse(struct tnr_pci_path *path, const char *text);
/* Fills @paths with those that @machine has, and returns how many. */
unsigned int tnr_pci_paths(const struct tnr_machine *machine,
			   struct tnr_pci_path paths[TNR_MAX_GPUS]);

#endif
