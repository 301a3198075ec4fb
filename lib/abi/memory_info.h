/* SPDX-License-Identifier: MIT */
/* How the driver tells the size of a GPU's memory: ctrl2080fb.h and nvos.h. */
#ifndef TNR_MEMORY_INFO_H
#define TNR_MEMORY_INFO_H

#include <stdint.h>

/* The first has a count, and at 8 a pointer. In the second, the entries follow the count. */
#define NV_FB_GET_INFO 0x20801301
#define NV_FB_GET_INFO_V2 0x20801303

struct nv_fb_info {
	uint32_t index, kib;
};

#define NV_FB_RAM_SIZE 0x07
#define NV_FB_TOTAL_RAM_SIZE 0x08
#define NV_FB_HEAP_SIZE 0x09
#define NV_FB_MAPPABLE_HEAP_SIZE 0x0a
#define NV_FB_LARGEST_FREE_REGION_SIZE 0x12
#define NV_FB_HEAP_FREE 0x16
#define NV_FB_USABLE_RAM_SIZE 0x20

/* NVOS32_PARAMETERS, after NVOS32_FUNCTION_INFO. Both count bytes. */
#define NV_HEAP_TOTAL_AT 24
#define NV_HEAP_FREE_AT 32

/* uvm_ioctl.h. It succeeds if one mapping has exactly that range. */
#define NV_UVM_VALIDATE_VA_RANGE 72

/* cl0080.h: NV0080_ALLOC_PARAMETERS, which start with the device's instance. */
#define NV_DEVICE_PARAMS_SIZE 56

#endif
