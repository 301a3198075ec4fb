/* SPDX-License-Identifier: MIT */
/*
 * NVML and NCCL look for the GPUs on the PCI tree. They get the GPU host's, from the
 * folder that "tnr-vgpu run" has made. All else, such as lspci, sees this machine's.
 */
#ifndef TNR_PRELOAD_PCI_H
#define TNR_PRELOAD_PCI_H

/* Returns NULL, or the path to use in place of @path, which the caller frees. */
char *tnr_pci_redirect(const char *path, const void *calling_code);

/* For a hook itself, and no function that it calls. */
#define TNR_PCI_REDIRECT(path) \
	tnr_pci_redirect(path, __builtin_return_address(0))

#endif
