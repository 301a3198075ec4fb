/* SPDX-License-Identifier: MIT */
/*
 * NVIDIA's ioctl ABI as data. The client marshals by these tables, and gpud
 * validates by them. What has no row is refused.
 */
#ifndef TNR_ABI_H
#define TNR_ABI_H

#include "lib/base/util.h"

enum tnr_abi_table {
	TNR_ABI_ESCAPE, /* by _IOC_NR() */
	TNR_ABI_CLASS, /* the parameters of RM_ALLOC */
	TNR_ABI_CONTROL, /* the parameters of RM_CONTROL */
	TNR_ABI_UVM,
	TNR_ABI_TABLES,
};

enum tnr_field_kind {
	TNR_FIELD_END,
	/* 64 bits: a flat buffer that the driver reads or writes. May be NULL. */
	TNR_FIELD_POINTER,
	/* 64 bits: an address that the driver must not get. It gets NULL. */
	TNR_FIELD_UNUSED_POINTER,
	/* 64 bits that go in, and that the driver overwrites with a secret. */
	TNR_FIELD_RESTORED,
	/* 32 bits: a descriptor of a device file, or negative for none. */
	TNR_FIELD_FD,
	/* 32 bits: a root client's handle, which must be the caller's, or 0. */
	TNR_FIELD_CLIENT,
	/* An array of @element such handles, of which the driver reads count. */
	TNR_FIELD_CLIENTS,
};

struct tnr_field {
	enum tnr_field_kind kind;
	uint32_t at;
	/* POINTER: the buffer has count * element bytes. */
	uint32_t element;
	uint32_t count_at;
	/* Of the count: 2 or 4 bytes, or 0 for a single element. */
	uint8_t count_size;
	bool count_squared;
	/* POINTER: the driver never writes to the buffer. */
	bool input_only;
	/* POINTER: the elements are root clients, each as for CLIENT. */
	bool holds_clients;
};

/* The first of these that needs the call. A key must be given profiling. */
enum tnr_capability {
	/* CUDA and NVML. */
	TNR_CAPABILITY_COMPUTE,
	TNR_CAPABILITY_VIDEO,
	TNR_CAPABILITY_GRAPHICS,
	/* Register access and counters, which show other users' work. */
	TNR_CAPABILITY_PROFILING,
};

/*
 * Refusals by gpud that the client explains, and then turns into a status of the
 * driver's: the key lacks profiling; mapped memory would be in two processes.
 */
#define TNR_STATUS_NO_PROFILING 0x746e0001
#define TNR_STATUS_MAPPED_AND_SHARED 0x746e0002

/* Escapes: the nodes that take it. */
#define TNR_ROW_ON_CTL 0x1
#define TNR_ROW_ON_GPU 0x2
/* The size is any multiple of the row's, which has no fields. */
#define TNR_ROW_ARRAY 0x4
/* Controls with no fields: any size will do, as the driver checks it. */
#define TNR_ROW_ANY_SIZE 0x8
/* Classes. */
#define TNR_ROW_CHANNEL 0x10
#define TNR_ROW_USERMODE 0x20
/* Refused. In a delta: this branch lacks what its base has. */
#define TNR_ROW_REMOVED 0x40
/* Channels whose USERD has no GPGet. */
#define TNR_ROW_NO_GET 0x80
/* Controls that are flat only where the firmware takes them. */
#define TNR_ROW_FIRMWARE 0x100

#define TNR_NO_STATUS UINT32_MAX

/*
 * RM_ALLOC and RM_CONTROL list no field for their parameter pointer, nor
 * RM_ALLOC_MEMORY for pMemory: plan.c knows them. RM_ALLOC's row describes the
 * 48-byte form, and plan.c derives the 32-byte one.
 */
struct tnr_row {
	uint32_t id;
	const char *name;
	uint32_t size;
	/* Escapes and UVM: the offset of NV_STATUS, or TNR_NO_STATUS. */
	uint32_t status_at;
	uint32_t flags;
	enum tnr_capability capability;
	/* NULL, or at most TNR_MAX_FIELDS and then a TNR_FIELD_END. */
	const struct tnr_field *fields;
};

#define TNR_MAX_FIELDS 6

/* What our code reads or sets, where branches differ. None of them is 0. */
enum tnr_layout {
	/* In a channel's parameters. */
	TNR_LAYOUT_USERD_MEMORY_AT,
	TNR_LAYOUT_USERD_OFFSET_AT,
	/* A sample of utilisation, and its part for one engine. */
	TNR_LAYOUT_SAMPLE_SIZE,
	TNR_LAYOUT_SAMPLE_ENGINES,
	TNR_LAYOUT_SAMPLE_ENGINE_SIZE,
	/* The flags of UVM_INITIALIZE that keep the GPU off pageable memory. */
	TNR_LAYOUT_UVM_NO_PAGEABLE,
	TNR_LAYOUTS,
};

/* One driver branch, or the early releases of one. */
struct tnr_abi;

/* For a version such as "580.178.04". NULL if its branch is unknown. */
const struct tnr_abi *tnr_abi_find(const char *version);
unsigned int tnr_abi_branch(const struct tnr_abi *abi);
/* The known branches as text, such as "535, 580". */
const char *tnr_abi_branches(void);
uint32_t tnr_abi_layout(const struct tnr_abi *abi, enum tnr_layout which);

/*
 * NULL for what must be refused. The unprivileged controls that go to the
 * firmware uninspected share one row, whose id is 0.
 */
const struct tnr_row *tnr_abi_row(const struct tnr_abi *abi,
				  enum tnr_abi_table table, uint32_t id);

#endif
