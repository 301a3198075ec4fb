# SPDX-License-Identifier: MIT
"""Holds lib/abi/nvidia.h against a source tree."""

from pathlib import Path

from dwarf import Unit, evaluate, macros
from report import Report
from tree import COMPILER, Tree

PREFIXES = ("NV", "RM_", "RS_", "UVM_", "GT200_", "KEPLER_", "AMPERE_", "HOPPER_")

# We read the methods of these classes in the commands of later ones too.
SUCCESSORS = {
    "NVC56F_": ("NVC86F_", "NVC96F_", "NVCA6F_"),
    "NVC7B5_": ("NVC8B5_", "NVC9B5_", "NVCAB5_"),
    "NVC7C0_": ("NVC9C0_", "NVCBC0_", "NVCDC0_", "NVCEC0_"),
}

# Our constants and NVIDIA's, as C expressions, where the names differ.
CONSTANTS = {
    "NV_CONTROL_FLAG_SERIALIZED": "NVOS54_FLAGS_FINN_SERIALIZED",
    "NV_CONTROL_CLASS(0x5a5b5c5d)": "DRF_VAL(XXXX, _CTRL_CMD, _CLASS, 0x5a5b5c5d)",
    "NV_ALLOC_FLAG_SERIALIZED": "NVOS64_FLAGS_FINN_SERIALIZED",
    "NV_SHORT_ALLOC_SIZE": "sizeof(NVOS21_PARAMETERS)",
    "NV_SHORT_ALLOC_STATUS_AT": "offsetof(NVOS21_PARAMETERS, status)",
    "NV_ALLOC_MEMORY_READ_ONLY": "DRF_DEF(OS02, _FLAGS, _ALLOC_USER_READ_ONLY, _YES)",
    "NV_MAP_ACCESS_MASK": "DRF_SHIFTMASK(NVOS33_FLAGS_ACCESS)",
    "NV_MAP_ACCESS_READ_ONLY": "DRF_DEF(OS33, _FLAGS, _ACCESS, _READ_ONLY)",
    "NV_HEAP_FUNCTION_AT": "offsetof(NVOS32_PARAMETERS, function)",
    "NV_HEAP_MEMORY_AT": "offsetof(NVOS32_PARAMETERS, data.AllocSize.hMemory)",
    "NV_HEAP_ATTR_AT": "offsetof(NVOS32_PARAMETERS, data.AllocSize.attr)",
    "NV_HEAP_FLAGS_AT": "offsetof(NVOS32_PARAMETERS, data.AllocSize.flags)",
    "NV_HEAP_SIZE_AT": "offsetof(NVOS32_PARAMETERS, data.AllocSize.size)",
    "NV_HEAP_FLAG_VIRTUAL": "NVOS32_ALLOC_FLAGS_VIRTUAL",
    "NV_HEAP_ADDRESS_AT": "offsetof(NVOS32_PARAMETERS, data.AllocSize.address)",
    "NV_HEAP_ALLOC_SIZE": "NVOS32_FUNCTION_ALLOC_SIZE",
    "NV_HEAP_INFO": "NVOS32_FUNCTION_INFO",
    "NV_MEMORY_ATTR_AT": "offsetof(NV_MEMORY_ALLOCATION_PARAMS, attr)",
    "NV_ATTR_LOCATION(0x5a5a5a5a)": "DRF_VAL(OS32, _ATTR, _LOCATION, 0x5a5a5a5a)",
    "NV_ATTR_LOCATION(0x06000000)": "DRF_VAL(OS32, _ATTR, _LOCATION, 0x06000000)",
    "NV_LOCATION_VIDEO": "NVOS32_ATTR_LOCATION_VIDMEM",
    "NV_LOCATION_SYSTEM": "NVOS32_ATTR_LOCATION_PCI",
    "NV_MEMORY_SIZE_AT": "offsetof(NV_MEMORY_ALLOCATION_PARAMS, size)",
    "NV_SHARE_POLICY_AT": "offsetof(NVOS57_PARAMETERS, sharePolicy)",
    "NV_ATTR_COHERENCY_SHIFT": "DRF_SHIFT(NVOS32_ATTR_COHERENCY)",
    "NV_COHERENCY_CACHED": "NVOS32_ATTR_COHERENCY_CACHED",
    "NV_COHERENCY_WRITE_COMBINE": "NVOS32_ATTR_COHERENCY_WRITE_COMBINE",
    "NV_EVENT_CLASS_AT": "offsetof(NV0005_ALLOC_PARAMETERS, hClass)",
    "NV_USERD_SIZE": "sizeof(Nvc36fControl)",
    "NV_USERD_GP_GET": "offsetof(Nvc36fControl, GPGet)",
    "NV_USERD_GP_PUT": "offsetof(Nvc36fControl, GPPut)",
    "NV_USERMODE_TIME_LOW": "NVC361_TIME_0",
    "NV_USERMODE_TIME_HIGH": "NVC361_TIME_1",
    "NV_USERMODE_DOORBELL": "NVC361_NOTIFY_CHANNEL_PENDING",
    "NV_USERMODE_ERRORS": "NV_VIRTUAL_FUNCTION_ERR_CONT & 0xffff",
    "NV_CLASS_KIND_MASK": "0xff",
    "NV_CLASS_KIND_3D": "HOPPER_A & 0xff",
    "NV_CLASS_KIND_COMPUTE": "HOPPER_COMPUTE_A & 0xff",
    "NV_CLASS_KIND_COPY": "HOPPER_DMA_COPY_A & 0xff",
    "NV_MAP_FIXED": "DRF_DEF(OS33, _FLAGS, _MAP_FIXED, _ENABLE)",
    "NV_MAP_RESERVE_ON_UNMAP": "DRF_DEF(OS33, _FLAGS, _RESERVE_ON_UNMAP, _ENABLE)",
    "NV_MEMORY_ATTR2_AT": "offsetof(NV_MEMORY_ALLOCATION_PARAMS, attr2)",
    "NV_ATTR_SMALL_PAGES": "DRF_DEF(OS32, _ATTR, _PAGE_SIZE, _4KB)",
    "NV_ATTR_NONCONTIGUOUS": "DRF_DEF(OS32, _ATTR, _PHYSICALITY, _NONCONTIGUOUS)",
    "NV_ATTR_IN_SYSTEM": "DRF_DEF(OS32, _ATTR, _LOCATION, _PCI)",
    "NV_ATTR2_NO_ZBC": "DRF_DEF(OS32, _ATTR2, _ZBC, _PREFER_NO_ZBC)",
    "NV_ATTR2_GPU_CACHEABLE_YES": "DRF_DEF(OS32, _ATTR2, _GPU_CACHEABLE, _YES)",
    "NV_ATTR2_GPU_CACHEABLE_NO": "DRF_DEF(OS32, _ATTR2, _GPU_CACHEABLE, _NO)",
    "NV_ATOMICS_QUESTION_SIZE": "offsetof("
    "NV2080_CTRL_CMD_BUS_GET_PCIE_REQ_ATOMICS_CAPS_PARAMS, dbdf) + 4",
    "NV_ATOMICS_OPS_SIZE": "sizeof(NV2080_CTRL_BUS_PCIE_GPU_ATOMIC_OP_INFO) * "
    "NV2080_CTRL_PCIE_SUPPORTED_GPU_ATOMICS_OP_TYPE_COUNT",
    "NV_HEADER_OPCODE(0x5a5a5a5a)": "DRF_VAL(C56F, _DMA, _SEC_OP, 0x5a5a5a5a)",
    "NV_HEADER_COUNT(0x5a5a5a5a)": "DRF_VAL(C56F, _DMA, _METHOD_COUNT, 0x5a5a5a5a)",
    "NV_HEADER_SUBCHANNEL(0x5a5a5a5a)": "DRF_VAL(C56F, _DMA, _METHOD_SUBCHANNEL, 0x5a5a5a5a)",
    "NV_HEADER_METHOD(0x5a5a5a5a)": "4 * DRF_VAL(C56F, _DMA, _METHOD_ADDRESS, 0x5a5a5a5a)",
    "NV_SEM_OPERATION": "DRF_SHIFTMASK(NVC56F_SEM_EXECUTE_OPERATION)",
    "NV_SEM_AFTER_IDLE": "DRF_DEF(C56F, _SEM_EXECUTE, _RELEASE_WFI, _EN)",
    "NV_COPY_SEMAPHORE_TYPE(0x5a)": "DRF_VAL(C7B5, _LAUNCH_DMA, _SEMAPHORE_TYPE, 0x5a)",
    "NV_COPY_REDUCTION": "DRF_SHIFTMASK(NVC7B5_LAUNCH_DMA_SEMAPHORE_REDUCTION_ENABLE)",
    "NV_REPORT_NO_RELEASE": "DRF_SHIFTMASK(NVC7C0_SET_REPORT_SEMAPHORE_D_OPERATION) | "
    "DRF_SHIFTMASK(NVC7C0_SET_REPORT_SEMAPHORE_D_REDUCTION_ENABLE)",
    "NV_UVM_READ_ONLY": "UvmGpuMappingTypeReadOnly",
    "NV_DEBUGGED_CLIENT_AT": "offsetof(NV83DE_ALLOC_PARAMETERS, hAppClient)",
    "NV_EVENT_HEADER_AT": "offsetof(NV_EVENT_BUFFER_ALLOC_PARAMETERS, hBufferHeader)",
    "NV_UUID_AS_BYTES": "DRF_DEF(0000, _CTRL_CMD_GPU_GET_UUID_FROM_GPU_ID_FLAGS, _FORMAT, _BINARY)",
    "NV_SAMPLE_COUNT": "NV2080_CTRL_PERF_GPUMON_SAMPLE_COUNT_PERFMON_UTIL",
    "NV_SAMPLES_AT": "offsetof("
    "NV2080_CTRL_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2_PARAMS, samples)",
    "NV_SAMPLE_ENGINES_AT": "offsetof(NV2080_CTRL_PERF_GPUMON_PERFMON_UTIL_SAMPLE, fb)",
    "NV_SAMPLE_ENGINE_PID_AT": "offsetof(NV2080_CTRL_PERF_GPUMON_ENGINE_UTIL_SAMPLE, procId)",
    "NV_ACCOUNTING_PID_AT": "offsetof(NV0000_CTRL_GPUACCT_GET_ACCOUNTING_STATE_PARAMS, pid)",
    "NV_ENTRY_SIZE": "NVC86F_GP_ENTRY__SIZE",
    "NV_ENTRY_BYTES(0x5a5a5a5aULL << 32)": "4 * DRF_VAL(C86F, _GP_ENTRY1, _LENGTH, 0x5a5a5a5a)",
    "NV_ENTRY_OPCODE(0x5a5a5a5aULL << 32)": "DRF_VAL(C86F, _GP_ENTRY1, _OPCODE, 0x5a5a5a5a)",
    "NV_ENTRY_EXTENDED_BASE(0x5b5a5a5aULL) >> 40": "DRF_VAL(C86F, _GP_ENTRY0, "
    "_PB_EXTENDED_BASE_OPERAND, 0x5b5a5a5a)",
    "NV_OPCODE_EXTENDED_BASE": "NVC86F_GP_ENTRY1_OPCODE_SET_PB_SEGMENT_EXTENDED_BASE",
    "NV_XID_GPU_LOST": "ROBUST_CHANNEL_GPU_HAS_FALLEN_OFF_THE_BUS",
}

# Those that only a tree with this macro has.
NEWER = {
    "NV_ATOMICS_QUESTION_SIZE": "NV2080_CTRL_CMD_BUS_PCIE_ATOMICS_CAPTYPE_SYSMEM",
    "NV_ATOMICS_OPS_SIZE": "NV2080_CTRL_CMD_BUS_PCIE_ATOMICS_CAPTYPE_SYSMEM",
}

# Our struct, which part of NVIDIA's it is, and their members in our order.
STRUCTS = (
    (
        "nv_rm_free",
        "whole",
        "NVOS00_PARAMETERS",
        "hRoot hObjectParent hObjectOld status",
    ),
    (
        "nv_uvm_gpu_space",
        "whole",
        "UVM_REGISTER_GPU_VASPACE_PARAMS",
        "uuid rmCtrlFd hClient hVaSpace rmStatus",
    ),
    (
        "nv_rm_control",
        "whole",
        "NVOS54_PARAMETERS",
        "hClient hObject cmd flags params paramsSize status",
    ),
    (
        "nv_rm_alloc",
        "whole",
        "NVOS64_PARAMETERS",
        "hRoot hObjectParent hObjectNew hClass pAllocParms pRightsRequested paramsSize flags status",
    ),
    (
        "nv_rm_alloc",
        "start",
        "NVOS21_PARAMETERS",
        "hRoot hObjectParent hObjectNew hClass pAllocParms",
    ),
    (
        "nv_rm_alloc_memory",
        "whole",
        "nv_ioctl_nvos02_parameters_with_fd",
        "hRoot hObjectParent hObjectNew hClass flags pMemory limit status fd",
    ),
    (
        "nv_rm_map_memory",
        "whole",
        "nv_ioctl_nvos33_parameters_with_fd",
        "hClient hDevice hMemory offset length pLinearAddress status flags fd",
    ),
    (
        "nv_rm_unmap_memory",
        "whole",
        "NVOS34_PARAMETERS",
        "hClient hDevice hMemory pLinearAddress status flags",
    ),
    (
        "nv_rm_dup_object",
        "whole",
        "NVOS55_PARAMETERS",
        "hClient hParent hObject hClientSrc hObjectSrc flags status",
    ),
    (
        "nv_channel_params",
        "start",
        "NV_CHANNEL_ALLOC_PARAMS",
        "hObjectError hObjectBuffer gpFifoOffset gpFifoEntries flags hContextShare hVASpace",
    ),
    (
        "nv_rm_update_mapping",
        "start",
        "NVOS56_PARAMETERS",
        "hClient hDevice hMemory pOldCpuAddress pNewCpuAddress",
    ),
    (
        "nv_disable_channels",
        "whole",
        "NV2080_CTRL_FIFO_DISABLE_CHANNELS_PARAMS",
        "bDisable numChannels bOnlyDisableScheduling bRewindGpPut pRunlistPreemptEvent "
        "hClientList hChannelList",
    ),
    ("nv_uvm_gpu_mapping", "whole", "UvmGpuMappingAttributes", "gpuMappingType"),
    ("nv_card", "whole", "nv_ioctl_card_info_t", "valid gpu_id minor_number"),
    (
        "nv_id_info",
        "whole",
        "NV0000_CTRL_GPU_GET_ID_INFO_V2_PARAMS",
        "gpuId gpuFlags deviceInstance",
    ),
    (
        "nv_id_to_uuid",
        "whole",
        "NV0000_CTRL_GPU_GET_UUID_FROM_GPU_ID_PARAMS",
        "gpuId flags gpuUuid uuidStrLen",
    ),
    (
        "nv_uuid_to_id",
        "whole",
        "NV0000_CTRL_GPU_GET_UUID_INFO_PARAMS",
        "gpuUuid flags gpuId deviceInstance subdeviceInstance",
    ),
    (
        "nv_active_device",
        "whole",
        "NV0000_CTRL_GPU_ACTIVE_DEVICE",
        "gpuId gpuInstanceId computeInstanceId",
    ),
    (
        "nv_active_list",
        "whole",
        "NV0000_CTRL_GPU_GET_ACTIVE_DEVICE_IDS_PARAMS",
        "numDevices",
    ),
    (
        "nv_pid_list",
        "whole",
        "NV2080_CTRL_GPU_GET_PIDS_PARAMS",
        "idType id pidTblCount pidTbl",
    ),
    (
        "nv_pid_info_list",
        "whole",
        "NV2080_CTRL_GPU_GET_PID_INFO_PARAMS",
        "pidInfoListCount",
    ),
    ("nv_mig_params", "whole", "NVC637_ALLOCATION_PARAMETERS", "capDescriptor swizzId"),
    ("nv_mig_params", "whole", "NVC638_ALLOCATION_PARAMETERS", "capDescriptor execPartitionId"),
    ("nv_rm_context_dma", "start", "NVOS39_PARAMETERS", "hObjectParent hSubDevice hObjectNew hClass flags selector hMemory"),
    ("nv_debug_access", "whole", "NV83DE_CTRL_DEBUG_READ_MEMORY_PARAMS", "hMemory length offset buffer"),
    ("nv_debug_access", "whole", "NV83DE_CTRL_DEBUG_WRITE_MEMORY_PARAMS", "hMemory length offset buffer"),
    ("nv_export_object", "whole", "NV0000_CTRL_OS_UNIX_EXPORT_OBJECT_TO_FD_PARAMS", "hObject fd"),
    ("nv_import_object", "whole", "NV0000_CTRL_OS_UNIX_IMPORT_OBJECT_FROM_FD_PARAMS", "fd hParent hObject"),
    ("nv_export_objects", "whole", "NV0000_CTRL_OS_UNIX_EXPORT_OBJECTS_TO_FD_PARAMS", "fd objects numObjects index"),
    ("nv_import_objects", "whole", "NV0000_CTRL_OS_UNIX_IMPORT_OBJECTS_FROM_FD_PARAMS", "fd hParent objects numObjects index"),
    ("nv_account_list", "whole", "NV0000_CTRL_GPUACCT_GET_ACCOUNTING_PIDS_PARAMS", "gpuId pid pidTbl pidCount"),
    ("nv_account", "start", "NV0000_CTRL_GPUACCT_GET_PROC_ACCOUNTING_INFO_PARAMS", "gpuId pid subPid"),
    ("nv_account", "start", "NV0000_CTRL_GPUACCT_GET_PROC_ACCOUNTING_INFO_V2_PARAMS", "gpuId pid subPid"),
    ("nv_time_pairs", "whole", "NV2080_CTRL_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO_PARAMS", "cpuClkId sampleCount cpuTime gpuTime"),
    ("nv_time_pair", "whole", "NV2080_CTRL_TIMER_GPU_CPU_TIME_SAMPLE", "cpuTime gpuTime"),
    ("nv_share_policy", "whole", "RS_SHARE_POLICY", "target limbs type action"),
    ("nv_notification", "whole", "NvNotification", "nanoseconds info32 info16 status"),
    (
        "nv_uvm_range",
        "start",
        "UVM_MAP_EXTERNAL_ALLOCATION_PARAMS",
        "base length offset",
    ),
    (
        "nv_uvm_map_external_tail",
        "end",
        "UVM_MAP_EXTERNAL_ALLOCATION_PARAMS",
        "rmCtrlFd hClient hMemory rmStatus",
    ),
)


def check_constants(tree: Tree, source: str, report: Report) -> None:
    names = {
        name
        for name in macros(COMPILER, source)
        if name.startswith(PREFIXES)
    }
    pairs = {name: name for name in sorted(names)} | CONSTANTS
    ours = evaluate(COMPILER, source, pairs)
    lacking = {pairs[name] for name, macro in NEWER.items() if macro not in tree.macros}
    later = {
        name.replace(old, new): name
        for name in names
        for old, successors in SUCCESSORS.items()
        for new in successors
        if name.startswith(old)
    }
    theirs = tree.values((set(pairs.values()) - lacking) | set(later))
    for origin in sorted(later.keys() & theirs.keys()):
        report.compare(origin, "value", ours[later[origin]], theirs[origin])
    for name, origin in pairs.items():
        if origin in theirs:
            report.compare(name, "value", ours[name], theirs[origin])
        else:
            report.note(name, "not in this source tree")


def check_structs(tree: Tree, source: str, report: Report) -> None:
    unit = Unit(COMPILER, source)
    for name, part, origin, members in STRUCTS:
        if origin not in tree.unit.types:
            report.note(name, "not in this source tree")
            continue
        size, their_size = unit.size(name), tree.unit.size(origin)
        if part == "whole":
            report.compare(name, "size", size, their_size)
        start = their_size - size if part == "end" else 0
        ours = [
            member for member in unit.members(name) if not member.name.startswith("pad")
        ]
        theirs = {member.name: member for member in reversed(tree.unit.members(origin))}
        for member, their_name in zip(ours, members.split()):
            subject, other = f"{name}.{member.name}", theirs[their_name]
            report.compare(subject, "offset", start + member.at, other.at)
            if member.in_array == other.in_array:
                report.compare(subject, "size", member.size, other.size)

    known = {name for name, *_ in STRUCTS}
    for name in sorted(name for name in unit.types if name.startswith("nv_")):
        if name not in known:
            report.note(name, "STRUCTS does not name its origin")


def check_header(tree: Tree, header: Path, report: Report) -> None:
    source = header.read_text()
    check_constants(tree, source, report)
    check_structs(tree, source, report)
