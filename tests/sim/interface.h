/* SPDX-License-Identifier: MIT */
/*
 * What the simulator and its test client agree on: the parts of NVIDIA's ABI
 * that the product itself never reads, and the simulator's own kernels and
 * controls.
 */
#ifndef SIM_INTERFACE_H
#define SIM_INTERFACE_H

#include <stddef.h>

#include "lib/abi/nvidia.h"

/* ---- NVIDIA's numbers, beyond lib/abi/nvidia.h ---- */

enum {
	STATUS_ILLEGAL_ACTION = 0x16,
	STATUS_DUPLICATE_HANDLE = 0x19,
	STATUS_INVALID_CLASS = 0x22,
	STATUS_INVALID_FLAGS = 0x29,
	STATUS_INVALID_PARENT = 0x36,
	STATUS_NOT_FOUND = 0x57,
	STATUS_ADDRESS_IN_USE = 0x68,
};

enum {
	ESCAPE_MAP_DMA = 0x57,
	ESCAPE_ATTACH_GPUS = 0xd4,
	ESCAPE_NUMA_INFO = 0xd7,
	ESCAPE_WAIT_OPEN = 0xda,
};

enum {
	CLASS_BINARY_API = 0x2081,
	CLASS_DIAGNOSTICS = 0x208f,
	CLASS_CONTEXT_SHARE = 0x9067,
	CLASS_VA_SPACE = 0x90f1,
	CLASS_CHANNEL_GROUP = 0xa06c,
	CLASS_USERMODE = 0xc661,
	CLASS_CHANNEL = 0xc86f,
	CLASS_COPY = 0xc8b5,
	CLASS_3D = 0xcb97,
	CLASS_COMPUTE = 0xcbc0,
	CLASS_PROFILER = 0xb2cc,
	CLASS_DEBUGGER = 0x83de,
};

/* The chips, by their PCI device. Tests and the simulator name Hopper's classes. */
#define CHIP_HOPPER 0x2330
#define CHIP_BLACKWELL 0x2901

static inline uint32_t sim_class_on(uint16_t chip, uint32_t class_id)
{
	switch (chip == CHIP_BLACKWELL ? class_id : 0) {
	case CLASS_USERMODE:
		return 0xc761;
	case CLASS_CHANNEL:
		return 0xc96f;
	case CLASS_COPY:
		return 0xc9b5;
	case CLASS_3D:
		return 0xcd97;
	case CLASS_COMPUTE:
		return 0xcdc0;
	default:
		return class_id;
	}
}

/*
 * alloc_channel.h from branch 610 on. It does not come from lib/abi, so that a
 * mistake there shows.
 */
struct wide_channel_params {
	uint8_t start[offsetof(struct nv_channel_params, userd_memory)];
	uint32_t second_va_space, userd_memory[8];
	uint64_t userd_offset[8];
};

#define WIDE_CHANNEL_BRANCH 610

#define CONTROL_BUILD_VERSION 0x00000101
#define CONTROL_HANDLE_INFO 0x00000d02
#define CONTROL_EXPORT_TO_FD 0x00003d0b
#define CONTROL_IMPORT_FROM_FD 0x00003d0c
#define CONTROL_CLASS_LIST 0x00800201
#define CONTROL_MEMORY_INFO 0x20801301
#define CONTROL_REGISTER_OPS 0x20800122
#define CONTROL_SCHEDULE 0xa06c0101
#define CONTROL_MIG_UUID 0xc6380101

/* Of NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE: its flags, and its answers. */
#define MAP_USUAL 0xc0000
#define MAP_REFLECTED 0x10000
#define SPACE_SYSTEM 1
#define SPACE_VIDEO 2

/* Any other index of CONTROL_HANDLE_INFO asks for the class. */
#define HANDLE_INFO_PARENT 1

#define SIM_CONTEXT_SIZE 0x52f000

/* Indices of CONTROL_MEMORY_INFO, whose values are in KiB. */
#define MEMORY_INFO_TOTAL 0x08
#define MEMORY_INFO_FREE 0x16

enum {
	COMMAND_REGISTER_VA_SPACE = 25,
	COMMAND_REGISTER_CHANNEL = 27,
	COMMAND_REGISTER_GPU = 37,
	COMMAND_PAGEABLE_ACCESS = 39,
	COMMAND_VALIDATE_RANGE = 72,
	COMMAND_CREATE_RANGE = 73,
	COMMAND_INITIALIZE_MM = 75,
	COMMAND_DEINITIALIZE = 0x30000002,
};

/* From here on UVM_FREE has no length. */
#define FREE_BY_BASE_BRANCH 590

#define MEMORY_SIZE_AT 64
#define MEMORY_LIMIT_AT 88

/* nv-ioctl.h: nv_ioctl_card_info_t */
struct card_info {
	uint32_t valid, domain;
	uint8_t bus, slot, function, pad0;
	uint16_t vendor, device;
	uint32_t gpu_id, interrupt;
	uint64_t registers, registers_size, memory, memory_size;
	uint32_t minor, pad1[3];
};

/* nv-ioctl.h: nv_ioctl_alloc_os_event_t */
struct os_event {
	uint32_t client, device, key, status;
};

/* cl0005.h: NV0005_ALLOC_PARAMETERS */
struct event_params {
	uint32_t client, source, class_id, index;
	uint64_t key;
};

/* nvos.h: NVOS56_PARAMETERS */
struct rename_mapping {
	uint32_t client, device, memory, pad0;
	uint64_t old_id, new_id;
	uint32_t status, pad1;
};

/* nvos.h: NVOS30_PARAMETERS */
struct idle_channels {
	uint32_t client, device, channel, count;
	uint64_t clients, devices, channels;
	uint32_t flags, timeout, status, pad;
};

/* nvos.h: NVOS57_PARAMETERS, and rs_access.h */
struct share_object {
	uint32_t client, object, target, access;
	uint16_t type, action;
	uint32_t status;
};

enum {
	SHARE_NONE,
	SHARE_ALL,
	SHARE_SAME_USER,
	SHARE_CLIENT
};

/* ctrl0000system.h: NV0000_CTRL_SYSTEM_GET_BUILD_VERSION_PARAMS */
struct build_version {
	uint32_t size, pad;
	uint64_t driver, version, title;
	uint32_t change, official_change;
};

/* How many controls name a list. */
struct list_params {
	uint32_t count, pad;
	uint64_t list;
};

/* ctrl0080fifo.h: NV0080_CTRL_FIFO_GET_CHANNELLIST_PARAMS */
struct channel_list {
	uint32_t count, pad;
	uint64_t handles, ids;
};

/* ctrl0000unix.h: NV0000_CTRL_OS_UNIX_EXPORT_OBJECTS_TO_FD_PARAMS */
struct export_objects {
	int32_t fd;
	uint32_t device;
	uint16_t capacity;
	uint8_t metadata[64];
	uint32_t objects[512];
	uint16_t count, first;
};

/* ctrl0000unix.h: NV0000_CTRL_OS_UNIX_IMPORT_OBJECTS_FROM_FD_PARAMS */
struct import_objects {
	int32_t fd;
	uint32_t parent, objects[128];
	uint8_t types[128];
	uint16_t count, first;
};

/* nvos.h: the start of NVOS46_PARAMETERS. The address comes just before the status. */
struct map_dma {
	uint32_t client, device, space, memory;
	uint64_t offset, length;
};

/* ctrl2080gpu.h: NV2080_CTRL_GPU_REG_OP, and NV2080_CTRL_GPU_EXEC_REG_OPS_PARAMS */
struct register_op {
	uint32_t kind, group, subgroup, offset, high, low, masks[2];
};

struct register_ops {
	uint32_t client, channel, flags[3], count;
	uint64_t ops, route[2];
};

/* ctrl2080gpu.h: NV2080_CTRL_GPU_GET_PIDS_PARAMS */
struct pid_list {
	uint32_t id_type, id, count, pids[950];
};

/* ctrl2080gpu.h: NV2080_CTRL_GPU_GET_PID_INFO_PARAMS */
struct pid_info_list {
	uint32_t count, pad;
	struct pid_info {
		uint32_t pid, index, status, pad;
		uint64_t private_bytes, other_bytes[5], partition;
	} entries[200];
};

/* ---- Rings and pushbuffers: clc86f.h, clc8b5.h ---- */

#define ENTRY_LOW_ADDRESS_MASK 0xfffffffffcULL
#define ENTRY_LENGTH_SHIFT 42
#define ENTRY_LENGTH_MASK 0x1fffff
/* An entry of length 0 has an opcode in place of address bits 39:32. */
#define ENTRY_NOP 0
#define ENTRY_EXTENDED_BASE 4
#define ENTRY_BASE_MASK 0x1ffff00

enum {
	HEADER_INCREMENTING = 1,
	HEADER_CONSTANT = 3,
	HEADER_IMMEDIATE = 4,
};

enum {
	SUBCHANNEL_COMPUTE = 1,
	SUBCHANNEL_COPY = 4
};

enum {
	HOST_INTERRUPT = 0x20,
	HOST_SEMAPHORE_LOW = 0x5c,
	HOST_SEMAPHORE_HIGH = 0x60,
	HOST_PAYLOAD_LOW = 0x64,
	HOST_PAYLOAD_HIGH = 0x68,
	HOST_SEMAPHORE_EXECUTE = 0x6c,

	COPY_LAUNCH = 0x300,
	COPY_SOURCE_HIGH = 0x400,
	COPY_SOURCE_LOW = 0x404,
	COPY_TARGET_HIGH = 0x408,
	COPY_TARGET_LOW = 0x40c,
	COPY_LENGTH = 0x418,

	COMPUTE_STORE_HIGH = 0x188,
	COMPUTE_STORE_LOW = 0x18c,
	COMPUTE_STORE = 0x1b4,
	COMPUTE_LAUNCH = 0x2c0,
	COMPUTE_DESCRIPTOR = 0x320,
	COMPUTE_REPORT_HIGH = 0x1b00,
	COMPUTE_REPORT_LOW = 0x1b04,
	COMPUTE_REPORT_PAYLOAD = 0x1b08,
	COMPUTE_REPORT = 0x1b0c,
};

/*
 * A plain launch holds up its channel until the kernel ends. This one does not,
 * as on real hardware. The grid's end adds 1 to the word that was stored last.
 */
#define LAUNCH_AS_GRID 0xa

#define SEMAPHORE_OPERATION_MASK 7
#define SEMAPHORE_ACQUIRE_EQUAL 0
#define SEMAPHORE_RELEASE 1
#define SEMAPHORE_ACQUIRE_AT_LEAST 2
#define SEMAPHORE_64_BITS (1U << 24)
#define SEMAPHORE_TIMESTAMP (1U << 25)

#define COPY_TRANSFER_MASK 3

#define XID_BAD_ADDRESS 31
#define XID_BAD_PUSHBUFFER 32

/* ---- The simulator's kernels ---- */

/* Each works on @count elements of @width bytes, @stride apart from @data. */
enum sim_kernel {
	SIM_KERNEL_EMPTY,
	/* Sets element i to sim_pattern(@value, i). */
	SIM_KERNEL_FILL,
	/* Adds @value to each element. */
	SIM_KERNEL_ADD,
	/*
	 * For round 1, 2 and so on, until the word at @signal is not 0: sets
	 * each element and then @flag to the round's stamp, and sometimes
	 * pauses, for up to @value nanoseconds.
	 */
	SIM_KERNEL_PUBLISH,
	/*
	 * Reads @flag and then each element, until it has seen @value changes
	 * of @flag. Echoes each change to @signal, if that is given, and at
	 * the end stores a struct sim_findings at @result.
	 */
	SIM_KERNEL_OBSERVE,
	/* Counts an uncorrectable error at NV_USERMODE_ERRORS. */
	SIM_KERNEL_TAINT,
	/* Takes @value nanoseconds. */
	SIM_KERNEL_SLEEP,
	/*
	 * For round 1, 2 and so on, @value nanoseconds apart: stores the round to
	 * @flag, fences, and copies @signal to the round's element.
	 */
	SIM_KERNEL_CROSS,
};

/* Takes the place of a QMD. @flag and @signal have 8 bytes. */
struct sim_launch {
	uint32_t kernel, width;
	uint64_t data, count, stride;
	uint64_t value;
	uint64_t flag, signal, result;
};

struct sim_findings {
	/* Elements that were older than the flag. Only for a width of 8. */
	uint64_t late;
	/* Values that are no round's stamp. */
	uint64_t torn;
	/* Times that the flag went back. */
	uint64_t reversed;
};

/* Callers keep as many low bytes as they need. */
static inline uint64_t sim_pattern(uint64_t seed, uint64_t index)
{
	uint64_t value =
		(seed * 0x9e3779b97f4a7c15 + index + 1) * 0xbf58476d1ce4e5b9;

	return value ^ value >> 29;
}

/*
 * A stamp has the round in its high half and a hash of it in the low one. So a
 * mix of two stamps shows, and stamps of 8 bytes grow with the round.
 */
static inline uint64_t sim_stamp(uint64_t round, unsigned int width)
{
	unsigned int half = width * 4;
	uint64_t mask = (1ULL << half) - 1;

	return (round & mask) << half | (round * 0x9e3779b1 & mask);
}

static inline int sim_stamp_is_whole(uint64_t stamp, unsigned int width)
{
	return stamp == sim_stamp(stamp >> width * 4, width);
}

/* A seeded sequence. */
static inline uint32_t sim_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 33;
}

/* ---- The simulator's controls, numbered as the firmware's flat ones ---- */

/* Any size: adds i + 1 to byte i. */
#define SIM_CONTROL_SCRAMBLE 0x2080bf01
/* struct sim_block */
#define SIM_CONTROL_BLOCK 0x2080bf02
/* No parameters: ends this worker's SIM_CONTROL_BLOCK calls. */
#define SIM_CONTROL_UNBLOCK 0x2080bf03
/* struct sim_usage */
#define SIM_CONTROL_USAGE 0x2080bf04
/* struct sim_presence */
#define SIM_CONTROL_PRESENCE 0x2080bf05
/* No parameters: the worker gets SIGKILL, while it holds the locks. */
#define SIM_CONTROL_DIE 0x2080bf06
/* A uint32_t, out: with whom the object is shared. */
#define SIM_CONTROL_SHARING 0x2080bf10

struct sim_block {
	uint32_t milliseconds;
	/* Out: whether SIM_CONTROL_UNBLOCK ended the wait. */
	uint32_t unblocked;
};

/* Of the calling worker. */
struct sim_usage {
	uint64_t ioctls, doorbells;
	/* Times that a channel has been disabled. */
	uint64_t pauses;
	/* Opened less closed, which is too few once it has borrowed any. */
	uint64_t files;
	uint64_t sleeps, cpu_microseconds, page_faults;
	/* On its TCP connections. */
	uint64_t bytes_sent, bytes_received;
	/* Threads that are in SIM_CONTROL_BLOCK. */
	uint64_t blocked;
	/* Times that it showed the right to another MIG instance than it asked for. */
	uint64_t wrong_rights;
};

/*
 * How many pages of a range of GPU addresses the worker has in RAM. Pinning
 * populates nothing here, so these are the pages that something has touched.
 * For managed memory, they are the pages that are not on the GPU.
 */
struct sim_presence {
	uint64_t address, size;
	uint64_t pages;
};

/* Map ids look like the physical addresses that they really are. */
#define SIM_FIRST_MAP_ID 0x104000000000ULL

/* Above any real pid. */
#define SIM_STRANGER_PID 0x5000000

#define SIM_CLOCK_AHEAD (1ULL << 55)
#define SIM_GPU_NAME "Simulated GPU"
#define SIM_BAR1_SIZE (256U << 20)

#endif
