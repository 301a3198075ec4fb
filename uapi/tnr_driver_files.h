/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The files of NVIDIA's driver that the host service of tnr_host.h offers. */
#ifndef TNR_UAPI_DRIVER_FILES_H
#define TNR_UAPI_DRIVER_FILES_H

/* Values are only appended. A client skips those that it does not know. */
enum tnr_driver_file_id {
	TNR_DRIVER_FILE_SMI,
	TNR_DRIVER_FILE_NVML,
	TNR_DRIVER_FILE_CUDA,
	TNR_DRIVER_FILE_PTXJITCOMPILER,
	TNR_DRIVER_FILE_NVVM,
	TNR_DRIVER_FILE_NVVM70,
	TNR_DRIVER_FILE_GPUCOMP,
	TNR_DRIVER_FILE_TILEIRAS,
	TNR_DRIVER_FILE_CUDADEBUGGER,
	TNR_DRIVER_FILE_COUNT,
};

#endif
