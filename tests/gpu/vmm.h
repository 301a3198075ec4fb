/* SPDX-License-Identifier: MIT */
/* The steps of the virtual memory API. Callers have a current context. */
#ifndef TNR_GPU_VMM_H
#define TNR_GPU_VMM_H

#include "harness.h"

/* A multiple of every GPU's allocation granularity. */
#define CHUNK (2 * MIB)

static inline CUmemGenericAllocationHandle
create_chunk(CUmemAllocationHandleType export_as)
{
	CUmemAllocationProp properties = {};
	CUmemGenericAllocationHandle chunk;

	properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
	properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
	properties.requestedHandleTypes = export_as;
	CUDA(cuMemCreate(&chunk, CHUNK, &properties, 0));
	return chunk;
}

static inline CUdeviceptr reserve_chunks(size_t count)
{
	CUdeviceptr address;

	CUDA(cuMemAddressReserve(&address, count * CHUNK, 0, 0, 0));
	return address;
}

static inline uint32_t *map_chunk(CUdeviceptr address,
				  CUmemGenericAllocationHandle chunk)
{
	CUmemAccessDesc access = {};

	access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
	access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	CUDA(cuMemMap(address, CHUNK, 0, chunk, 0));
	CUDA(cuMemSetAccess(address, CHUNK, &access, 1));
	return (uint32_t *)address;
}

#endif
