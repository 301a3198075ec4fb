/* SPDX-License-Identifier: MIT */
/*
 * The few parts of NVIDIA's ABI that our code reads, beyond the tables. These
 * layouts are the same in every supported branch, but for enum tnr_layout. Each
 * names its origin in NVIDIA's open kernel modules.
 */
#ifndef TNR_NVIDIA_H
#define TNR_NVIDIA_H

#include <linux/ioctl.h>
#include <stdbool.h>
#include <stdint.h>

/* nvstatuscodes.h */
#define NV_OK 0x00
#define NV_ERR_BUSY_RETRY 0x03
#define NV_ERR_INSUFFICIENT_RESOURCES 0x1a
#define NV_ERR_INSUFFICIENT_PERMISSIONS 0x1b
#define NV_ERR_INVALID_ADDRESS 0x1e
#define NV_ERR_INVALID_ARGUMENT 0x1f
#define NV_ERR_INVALID_CLIENT 0x23
#define NV_ERR_INVALID_PARAM_STRUCT 0x3a
#define NV_ERR_NO_MEMORY 0x51
#define NV_ERR_NOT_SUPPORTED 0x56
#define NV_ERR_OBJECT_NOT_FOUND 0x57
#define NV_ERR_OPERATING_SYSTEM 0x59
#define NV_ERR_STATE_IN_USE 0x63

/* nv_escape.h, nv-ioctl-numbers.h */
#define NV_IOCTL_MAGIC 'F'
#define NV_ESC_RM_ALLOC_MEMORY 0x27
#define NV_ESC_RM_FREE 0x29
#define NV_ESC_RM_CONTROL 0x2a
#define NV_ESC_RM_ALLOC 0x2b
#define NV_ESC_RM_DUP_OBJECT 0x34
#define NV_ESC_RM_SHARE 0x35
#define NV_ESC_RM_IDLE_CHANNELS 0x41
#define NV_ESC_RM_VID_HEAP_CONTROL 0x4a
#define NV_ESC_RM_MAP_MEMORY 0x4e
#define NV_ESC_RM_UNMAP_MEMORY 0x4f
#define NV_ESC_RM_GET_EVENT_DATA 0x52
#define NV_ESC_RM_ALLOC_CONTEXT_DMA2 0x54
#define NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO 0x5e
#define NV_ESC_CARD_INFO 0xc8
#define NV_ESC_REGISTER_FD 0xc9
#define NV_ESC_ALLOC_OS_EVENT 0xce
#define NV_ESC_FREE_OS_EVENT 0xcf
#define NV_ESC_CHECK_VERSION_STR 0xd2
#define NV_ESC_ATTACH_GPUS_TO_FD 0xd4
#define NV_ESC_SYS_PARAMS 0xd6

/* class/cl*.h */
#define NV01_ROOT 0x00
#define NV01_ROOT_NON_PRIV 0x01
#define NV01_CONTEXT_DMA 0x02
#define NV01_EVENT 0x05
#define NV01_MEMORY_SYSTEM 0x3e
#define NV01_MEMORY_LOCAL_PRIVILEGED 0x3f
#define NV01_MEMORY_LOCAL_USER 0x40
#define NV01_ROOT_CLIENT 0x41
#define NV01_MEMORY_SYSTEM_OS_DESCRIPTOR 0x71
#define NV01_EVENT_OS_EVENT 0x79
#define NV01_DEVICE_0 0x80
#define RM_USER_SHARED_DATA 0xde
#define NV20_SUBDEVICE_0 0x2080
#define NV2081_BINAPI 0x2081
#define GT200_DEBUGGER 0x83de
#define NV_EVENT_BUFFER 0x90cd
#define NV01_MEMORY_DEVICELESS 0x90ce
#define KEPLER_CHANNEL_GROUP_A 0xa06c
#define AMPERE_SMC_PARTITION_REF 0xc637
#define AMPERE_SMC_EXEC_PARTITION_REF 0xc638
#define HOPPER_CHANNEL_GPFIFO_A 0xc86f

/* A class's low byte tells its kind, in every generation. */
#define NV_CLASS_KIND_MASK 0xff
#define NV_CLASS_KIND_3D 0x97
#define NV_CLASS_KIND_COMPUTE 0xc0
#define NV_CLASS_KIND_COPY 0xb5

static inline bool nv_is_root_class(uint32_t class_id)
{
	return class_id == NV01_ROOT || class_id == NV01_ROOT_NON_PRIV ||
	       class_id == NV01_ROOT_CLIENT;
}

/* ctrl/ctrl*.h */
#define NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS 0x201
#define NV0000_CTRL_CMD_GPU_GET_ID_INFO 0x202
#define NV0000_CTRL_CMD_GPU_GET_INIT_STATUS 0x203
#define NV0000_CTRL_CMD_GPU_GET_DEVICE_IDS 0x204
#define NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2 0x205
#define NV0000_CTRL_CMD_GPU_GET_PROBED_IDS 0x214
#define NV0000_CTRL_CMD_GPU_ATTACH_IDS 0x215
#define NV0000_CTRL_CMD_GPU_GET_PCI_INFO 0x21b
#define NV0000_CTRL_CMD_GPU_GET_UUID_INFO 0x274
#define NV0000_CTRL_CMD_GPU_GET_UUID_FROM_GPU_ID 0x275
#define NV0000_CTRL_CMD_GPU_QUERY_DRAIN_STATE 0x279
#define NV0000_CTRL_CMD_GPU_GET_ACTIVE_DEVICE_IDS 0x288
#define NV0000_CTRL_CMD_GPU_ASYNC_ATTACH_ID 0x289
#define NV0000_CTRL_CMD_GPU_WAIT_ATTACH_ID 0x290
#define NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_STATE 0xb02
#define NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO 0xb03
#define NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS 0xb04
#define NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO_V2 0xb06
#define NV0000_CTRL_CMD_CLIENT_GET_ADDR_SPACE_TYPE 0xd01
#define NV0000_CTRL_CMD_CLIENT_SET_INHERITED_SHARE_POLICY 0xd04
#define NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECT_TO_FD 0x3d05
#define NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECT_FROM_FD 0x3d06
#define NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECTS_TO_FD 0x3d0b
#define NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECTS_FROM_FD 0x3d0c
#define NV0000_CTRL_GPU_ATTACH_ALL_PROBED_IDS 0xffff
#define NV0000_CTRL_GPU_INVALID_ID 0xffffffff
#define NV0080_CTRL_CMD_FIFO_GET_CHANNELLIST 0x80170d
#define NV2080_CTRL_CMD_GPU_GET_ID 0x20800142
#define NV2080_CTRL_CMD_GPU_GET_PIDS 0x2080018d
#define NV2080_CTRL_CMD_GPU_GET_PID_INFO 0x2080018e
#define NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO 0x20800406
#define NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS 0x2080110b
#define NVB06F_CTRL_CMD_GET_CHANNEL_HW_STATE 0xb06f010f
#define NV2080_CTRL_CMD_GR_GET_CTX_BUFFER_SIZE 0x20801218
#define NV2080_CTRL_CMD_BUS_GET_PCIE_REQ_ATOMICS_CAPS 0x20801829
#define NV2080_CTRL_CMD_BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS 0x2080182a
#define NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2 0x20802096
#define NV83DE_CTRL_CMD_DEBUG_READ_MEMORY 0x83de0315
#define NV83DE_CTRL_CMD_DEBUG_WRITE_MEMORY 0x83de0316
#define NV906F_CTRL_GET_CLASS_ENGINEID 0x906f0101
#define NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN 0xc36f0108

/* uvm_ioctl.h, uvm_linux_ioctl.h, uvm_types.h */
#define UVM_INITIALIZE 0x30000001
#define UVM_REGISTER_GPU_VASPACE 25
#define UVM_REGISTER_CHANNEL 27
#define UVM_MAP_EXTERNAL_ALLOCATION 33
#define UVM_FREE 34
#define UVM_REGISTER_GPU 37
#define UVM_UNMAP_EXTERNAL 66
#define UVM_ALLOC_SEMAPHORE_POOL 68
#define UVM_INIT_FLAGS_DISABLE_HMM 0x1

/* nvos.h: NVOS00_PARAMETERS */
struct nv_rm_free {
	uint32_t client, parent, object, status;
};

/* nvos.h: NVOS54_PARAMETERS */
struct nv_rm_control {
	uint32_t client, object, command, flags;
	uint64_t params;
	uint32_t params_size, status;
};

#define NV_CONTROL_CLASS(command) ((command) >> 16)
#define NV_CONTROL_FLAG_SERIALIZED 0x4
#define NV_RM_CONTROL \
	_IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_CONTROL, struct nv_rm_control)

/* ctrl2080fifo.h: NV2080_CTRL_FIFO_DISABLE_CHANNELS_PARAMS */
struct nv_disable_channels {
	uint8_t disable, pad[3];
	uint32_t count;
	uint8_t only_scheduling, rewind_put, pad1[6];
	uint64_t event;
	uint32_t clients[64], channels[64];
};

/* ctrl2080tmr.h: NV2080_CTRL_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO_PARAMS */
struct nv_time_pairs {
	uint8_t clock, count, pad[6];
	struct nv_time_pair {
		uint64_t cpu, gpu;
	} pairs[16];
};

/* The time of day in microseconds; the TSC; CLOCK_MONOTONIC_RAW, in one pair. */
#define NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_OSTIME 1
#define NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_TSC 2
#define NV2080_TIMER_GPU_CPU_TIME_CPU_CLK_ID_PLATFORM_API 3

/* nvos.h: NVOS64_PARAMETERS. NVOS21_PARAMETERS is the same up to @params. */
struct nv_rm_alloc {
	uint32_t client, parent, object, class_id;
	uint64_t params, rights;
	uint32_t params_size, flags, status, pad;
};

#define NV_ALLOC_FLAG_SERIALIZED 0x1
#define NV_SHORT_ALLOC_SIZE 32
#define NV_SHORT_ALLOC_STATUS_AT 28

/* nv-unix-nvos-params-wrappers.h: nv_ioctl_nvos02_parameters_with_fd */
struct nv_rm_alloc_memory {
	uint32_t client, parent, object, class_id, flags, pad0;
	uint64_t memory, limit;
	uint32_t status, pad1;
	int32_t fd, pad2;
};

#define NV_ALLOC_MEMORY_READ_ONLY (1U << 21)

/* Of these classes it allocates nothing, and only tells a size. */
static inline bool nv_asks_size(const struct nv_rm_alloc_memory *call)
{
	return call->class_id == NV01_MEMORY_LOCAL_USER ||
	       call->class_id == NV01_MEMORY_LOCAL_PRIVILEGED;
}

/* nv-unix-nvos-params-wrappers.h: nv_ioctl_nvos33_parameters_with_fd */
struct nv_rm_map_memory {
	uint32_t client, device, memory, pad0;
	uint64_t offset, length, map_id;
	uint32_t status, flags;
	int32_t fd, pad1;
};

#define NV_MAP_ACCESS_MASK 0x3
#define NV_MAP_ACCESS_READ_ONLY 0x1
#define NV_MAP_FIXED 0x40000
#define NV_MAP_RESERVE_ON_UNMAP 0x80000

/* nvos.h: NVOS34_PARAMETERS */
struct nv_rm_unmap_memory {
	uint32_t client, device, memory, pad0;
	uint64_t map_id;
	uint32_t status, flags;
};

/* nvos.h: NVOS56_PARAMETERS */
struct nv_rm_update_mapping {
	uint32_t client, device, memory, pad;
	uint64_t old_id, new_id;
};

/* nvos.h: NVOS55_PARAMETERS */
struct nv_rm_dup_object {
	uint32_t client, parent, object, source_client, source_object;
	uint32_t flags, status;
};

/* uvm_ioctl.h: UVM_REGISTER_GPU_VASPACE_PARAMS */
struct nv_uvm_gpu_space {
	uint8_t uuid[16];
	uint32_t fd, client, space, status;
};

/* nvos.h: the start of NVOS39_PARAMETERS */
struct nv_rm_context_dma {
	uint32_t client, subdevice, object, class_id, flags, selector, memory;
};

/* rs_access.h: RS_SHARE_POLICY, which NVOS57_PARAMETERS holds */
struct nv_share_policy {
	uint32_t target, access;
	uint16_t type;
	uint8_t action, pad;
};

#define NV_SHARE_POLICY_AT 8
#define RS_SHARE_TYPE_NONE 0
#define RS_SHARE_TYPE_OS_SECURITY_TOKEN 2
#define RS_SHARE_TYPE_CLIENT 3
#define RS_SHARE_TYPE_PID 4
#define RS_SHARE_ACTION_FLAG_REQUIRE 0x2

/* nvos.h: the start of NVOS32_PARAMETERS, and its ALLOC_SIZE member */
#define NV_HEAP_FUNCTION_AT 8
#define NV_HEAP_MEMORY_AT 44
#define NV_HEAP_FLAGS_AT 52
#define NV_HEAP_ATTR_AT 56
#define NV_HEAP_SIZE_AT 88
#define NV_HEAP_ADDRESS_AT 120
#define NV_HEAP_ALLOC_SIZE 2
#define NV_HEAP_INFO 5
#define NV_HEAP_FLAG_VIRTUAL 0x80000

/* nvos.h: NV_MEMORY_ALLOCATION_PARAMS, and NVOS32_ATTR_* */
#define NV_MEMORY_ATTR_AT 24
#define NV_MEMORY_ATTR2_AT 28
#define NV_MEMORY_SIZE_AT 64
#define NV_ATTR_LOCATION(attr) ((attr) >> 25 & 3)
#define NV_LOCATION_VIDEO 0
#define NV_LOCATION_SYSTEM 1
#define NV_ATTR_COHERENCY_SHIFT 29
#define NV_COHERENCY_CACHED 1
#define NV_COHERENCY_WRITE_COMBINE 2
#define NV_ATTR_SMALL_PAGES 0x800000
#define NV_ATTR_NONCONTIGUOUS 0x8000000
#define NV_ATTR_IN_SYSTEM 0x2000000
#define NV_ATTR2_NO_ZBC 0x1
#define NV_ATTR2_GPU_CACHEABLE_YES 0x4
#define NV_ATTR2_GPU_CACHEABLE_NO 0x8

/* ctrl2080bus.h: from branch 570 on, queries about atomics say whose first */
#define NV_ATOMICS_QUESTION_SIZE 8
#define NV_ATOMICS_CAPS_SIZE 4
#define NV_ATOMICS_OPS_SIZE 104
#define NV2080_CTRL_CMD_BUS_PCIE_ATOMICS_CAPTYPE_SYSMEM 0

/* ctrl0000unix.h: the controls that export and import one object, or several */
struct nv_export_object {
	uint32_t pad0[3], object, fd, pad1;
};

struct nv_import_object {
	uint32_t fd, pad[2], parent, object;
};

struct nv_export_objects {
	uint32_t fd, pad[18], objects[512];
	uint16_t count, first;
};

struct nv_import_objects {
	uint32_t fd, parent, objects[128], pad[32];
	uint16_t count, first;
};

/* ctrl83dedebug.h: NV83DE_CTRL_DEBUG_READ_MEMORY_PARAMS, and those of a write */
struct nv_debug_access {
	uint32_t memory, length;
	uint64_t offset, buffer;
};

/* cl83de.h: whose context a debugger is for */
#define NV_DEBUGGED_CLIENT_AT 4
/* cl90cd.h: the object that holds an event buffer's header */
#define NV_EVENT_HEADER_AT 60

/* nv-ioctl.h: nv_ioctl_card_info_t */
struct nv_card {
	uint8_t valid, pad0[15];
	uint32_t id;
	uint8_t pad1[36];
	uint32_t minor, pad2[3];
};

/* ctrl0000gpu.h: NV0000_CTRL_GPU_GET_ID_INFO_V2_PARAMS */
struct nv_id_info {
	uint32_t id, flags, instance, pad[5];
};

/* ctrl0000gpu.h: NV0000_CTRL_GPU_GET_UUID_FROM_GPU_ID_PARAMS */
struct nv_id_to_uuid {
	uint32_t id, flags;
	uint8_t uuid[256];
	uint32_t length;
};

#define NV_UUID_AS_BYTES 2

/* ctrl0000gpu.h: NV0000_CTRL_GPU_GET_UUID_INFO_PARAMS */
struct nv_uuid_to_id {
	uint8_t uuid[256];
	uint32_t flags, id, instance, subdevice;
};

/* ctrl0000gpu.h: NV0000_CTRL_GPU_GET_ACTIVE_DEVICE_IDS_PARAMS */
struct nv_active_device {
	uint32_t id, partition, instance;
};

struct nv_active_list {
	uint32_t count;
	struct nv_active_device entries[256];
};

/* ctrl2080gpu.h: NV2080_CTRL_GPU_GET_PIDS_PARAMS */
struct nv_pid_list {
	uint32_t id_type, id, count;
	uint32_t pids[950];
};

/* ctrl2080gpu.h: NV2080_CTRL_GPU_GET_PID_INFO_PARAMS */
struct nv_pid_info_list {
	uint32_t count, pad;
	struct {
		uint32_t pid;
		uint8_t rest[68];
	} entries[200];
};

/* ctrl2080perf.h: the samples of utilisation */
#define NV_SAMPLE_COUNT 72
#define NV_SAMPLES_AT 16
#define NV_SAMPLE_ENGINES_AT 8
#define NV_SAMPLE_ENGINE_PID_AT 8

/* ctrl0000gpuacct.h: NV0000_CTRL_GPUACCT_GET_ACCOUNTING_STATE_PARAMS */
#define NV_ACCOUNTING_PID_AT 4

/* ctrl0000gpuacct.h: NV0000_CTRL_GPUACCT_GET_ACCOUNTING_PIDS_PARAMS */
struct nv_account_list {
	uint32_t id, machine_pid, pids[4000], count;
};

/* ctrl0000gpuacct.h: the start of both GET_PROC_ACCOUNTING_INFO controls */
struct nv_account {
	uint32_t id, pid, guest_pid;
};

/* clc637.h, clc638.h: the parameters of a GPU instance, and a compute instance */
struct nv_mig_params {
	int64_t fd;
	uint32_t number, pad1;
};

/* cl0005.h: NV0005_ALLOC_PARAMETERS */
#define NV_EVENT_CLASS_AT 8

/*
 * alloc_channel.h: the start of NV_CHANNEL_ALLOC_PARAMS. The two arrays lie
 * elsewhere in some branches, so read it with tnr_plan_channel().
 */
struct nv_channel_params {
	uint32_t error_memory, buffer_memory;
	uint64_t ring_address;
	uint32_t ring_entries, flags, context_share, va_space;
	uint32_t userd_memory[8];
	uint64_t userd_offset[8];
};

/* clc36f.h: a channel's USERD */
#define NV_USERD_SIZE 512
#define NV_USERD_GP_GET 0x88
#define NV_USERD_GP_PUT 0x8c

/* clc86f.h: an entry of a channel's ring */
#define NV_ENTRY_SIZE 8
#define NV_ENTRY_ADDRESS(entry) ((entry)&0xfffffffffcULL)
#define NV_ENTRY_BYTES(entry) (((entry) >> 42 & 0x1fffff) * 4)
#define NV_ENTRY_OPCODE(entry) ((entry) >> 32 & 0xff)
#define NV_OPCODE_EXTENDED_BASE 4
#define NV_ENTRY_EXTENDED_BASE(entry) (((entry) >> 8 & 0x1ffff) << 40)

/* clc86f.h: the header before a method's arguments, and the host's methods */
#define NV_HEADER_OPCODE(header) ((header) >> 29)
#define NV_HEADER_COUNT(header) ((header) >> 16 & 0x1fff)
#define NV_HEADER_SUBCHANNEL(header) ((header) >> 13 & 7)
#define NV_HEADER_METHOD(header) (((header)&0xfff) * 4)
#define NVC56F_DMA_SEC_OP_INC_METHOD 1
#define NVC56F_DMA_SEC_OP_NON_INC_METHOD 3
#define NVC56F_DMA_SEC_OP_IMMD_DATA_METHOD 4
#define NVC56F_DMA_SEC_OP_ONE_INC 5
#define NVC56F_NON_STALL_INTERRUPT 0x20
#define NVC56F_SEM_ADDR_LO 0x5c
#define NVC56F_SEM_ADDR_HI 0x60
#define NVC56F_SEM_PAYLOAD_LO 0x64
#define NVC56F_SEM_EXECUTE 0x6c
#define NV_SEM_OPERATION 7
#define NV_SEM_AFTER_IDLE 0x100000
#define NVC56F_SEM_EXECUTE_OPERATION_RELEASE 1
#define NVC56F_SEM_EXECUTE_OPERATION_ACQ_CIRC_GEQ 3
#define NV_FIRST_ENGINE_METHOD 0x100

/* cla06fsubch.h: the engine behind a subchannel is fixed */
#define NVA06F_SUBCHANNEL_COMPUTE 1
#define NVA06F_SUBCHANNEL_COPY_ENGINE 4

/* clc7b5.h, clc7c0.h: each engine's semaphore is high, low and payload */
#define NVC7B5_SET_SEMAPHORE_A 0x240
#define NVC7B5_LAUNCH_DMA 0x300
#define NV_COPY_SEMAPHORE_TYPE(launch) ((launch) >> 3 & 3)
#define NVC7B5_LAUNCH_DMA_SEMAPHORE_TYPE_RELEASE_ONE_WORD_SEMAPHORE 1
#define NVC7B5_LAUNCH_DMA_SEMAPHORE_TYPE_RELEASE_FOUR_WORD_SEMAPHORE 2
#define NV_COPY_REDUCTION 0x80000
#define NVC7C0_LINE_LENGTH_IN 0x180
#define NVC7C0_OFFSET_OUT_UPPER 0x188
#define NVC7C0_OFFSET_OUT 0x18c
#define NVC7C0_LOAD_INLINE_DATA 0x1b4
#define NVC7C0_SEND_SIGNALING_PCAS_B 0x2bc
#define NVC7C0_SEND_SIGNALING_PCAS2_B 0x2c0
#define NVC7C0_SET_INLINE_QMD_ADDRESS_A 0x318
#define NVC7C0_SET_REPORT_SEMAPHORE_A 0x1b00
#define NVC7C0_SET_REPORT_SEMAPHORE_D 0x1b0c
/* The operation, which is 0 for a release; and a reduction. */
#define NV_REPORT_NO_RELEASE 0xb
#define NVC7C0_SET_REPORT_SEMAPHORE_D_OPERATION_TRAP 3

/* clc361.h: the usermode region */
#define NV_USERMODE_TIME_LOW 0x80
#define NV_USERMODE_TIME_HIGH 0x84
#define NV_USERMODE_DOORBELL 0x90
#define NV_USERMODE_ERRORS 0x94

/* nvgputypes.h: NvNotification */
struct nv_notification {
	uint64_t time;
	uint32_t info32;
	uint16_t info16, status;
};

/* nverror.h: the Xid of a GPU that has fallen off the bus */
#define NV_XID_GPU_LOST 79

/* uvm_ioctl.h: how most commands start; the offset is MAP_EXTERNAL's alone */
struct nv_uvm_range {
	uint64_t base, length, offset;
};

/* uvm_types.h: UvmGpuMappingAttributes. Some follow the range, then a count. */
struct nv_uvm_gpu_mapping {
	uint8_t pad0[16];
	uint32_t type, pad1[4];
};

#define NV_UVM_READ_ONLY 3

/* UVM_MAP_EXTERNAL_ALLOCATION_PARAMS ends so, after an array that has grown. */
struct nv_uvm_map_external_tail {
	int32_t fd;
	uint32_t client, memory, status;
};

#endif
