# SPDX-License-Identifier: MIT
"""Holds a profile's rows against a source tree."""

import json
import re
from dataclasses import dataclass

from dwarf import Member
from report import Report
from tree import Call, Tree

NO_STATUS = 0xFFFFFFFF

ESCAPE_TYPES = {
    "NV_ESC_RM_ALLOC_MEMORY": "nv_ioctl_nvos02_parameters_with_fd",
    "NV_ESC_RM_FREE": "NVOS00_PARAMETERS",
    "NV_ESC_RM_CONTROL": "NVOS54_PARAMETERS",
    "NV_ESC_RM_ALLOC": "NVOS64_PARAMETERS",
    "NV_ESC_RM_DUP_OBJECT": "NVOS55_PARAMETERS",
    "NV_ESC_RM_SHARE": "NVOS57_PARAMETERS",
    "NV_ESC_RM_IDLE_CHANNELS": "NVOS30_PARAMETERS",
    "NV_ESC_RM_ALLOC_CONTEXT_DMA2": "NVOS39_PARAMETERS",
    "NV_ESC_RM_VID_HEAP_CONTROL": "NVOS32_PARAMETERS",
    "NV_ESC_RM_MAP_MEMORY": "nv_ioctl_nvos33_parameters_with_fd",
    "NV_ESC_RM_UNMAP_MEMORY": "NVOS34_PARAMETERS",
    "NV_ESC_RM_GET_EVENT_DATA": "NVOS41_PARAMETERS",
    "NV_ESC_RM_MAP_MEMORY_DMA": "NVOS46_PARAMETERS",
    "NV_ESC_RM_UNMAP_MEMORY_DMA": "NVOS47_PARAMETERS",
    "NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO": "NVOS56_PARAMETERS",
    "NV_ESC_CARD_INFO": "nv_ioctl_card_info_t",
    "NV_ESC_REGISTER_FD": "nv_ioctl_register_fd_t",
    "NV_ESC_ALLOC_OS_EVENT": "nv_ioctl_alloc_os_event_t",
    "NV_ESC_FREE_OS_EVENT": "nv_ioctl_free_os_event_t",
    "NV_ESC_STATUS_CODE": "nv_ioctl_status_code_t",
    "NV_ESC_CHECK_VERSION_STR": "nv_ioctl_rm_api_version_t",
    "NV_ESC_ATTACH_GPUS_TO_FD": "NvU32",
    "NV_ESC_SYS_PARAMS": "nv_ioctl_sys_params_t",
    "NV_ESC_NUMA_INFO": "nv_ioctl_numa_info_t",
    "NV_ESC_WAIT_OPEN_COMPLETE": "nv_ioctl_wait_open_complete_t",
}

STATUS = re.compile(r"(params\.)?(status|Status|rmStatus|adapterStatus)")
FD = re.compile(r"(.*\.)?(fd|\w+Fd|\w+_fd|devDescriptor|capDescriptor)")
CLIENT = re.compile(r"(.*\.)?(hRoot|h\w*Client\w*|sharePolicy\.target)")

# Root clients by another name, written as for NEEDS_NO_FIELD.
OTHER_CLIENTS = {"NV_ESC_RM_ALLOC_CONTEXT_DMA2 hObjectParent"}

# Members that look as if they needed a field, and do not. Matched against the
# row's name, a space, and the member's path.
NEEDS_NO_FIELD = re.compile(
    "|".join(
        (
            # plan.c knows these.
            r"NV_ESC_RM_ALLOC pAllocParms",
            r"NV_ESC_RM_CONTROL params",
            r"NV_ESC_RM_ALLOC_MEMORY params\.pMemory",
            r"NV_ESC_RM_VID_HEAP_CONTROL data\..*",
            # Tokens that name a mapping.
            r"NV_ESC_RM_(UN)?MAP_MEMORY (params\.)?pLinearAddress",
            r"NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO p(Old|New)CpuAddress",
            # Keys that name an event.
            r"NV_ESC_(ALLOC|FREE)_OS_EVENT fd",
            r"\w+ pOsEvent",
        )
    )
)

# Buffers that the driver copies in code of their own: the count's member, if
# any, and the size of an element.
OTHER_COPIES = {
    "NV_ESC_RM_ALLOC": ("", "sizeof(RS_ACCESS_MASK)"),
    "NV_ESC_RM_IDLE_CHANNELS": ("numChannels", "sizeof(NvHandle)"),
    "NV_ESC_RM_GET_EVENT_DATA": ("", "sizeof(NvUnixEvent)"),
    "NV0000_CTRL_CMD_SYSTEM_GET_BUILD_VERSION": ("sizeOfStrings", "1"),
    "NV0000_CTRL_CMD_SYSTEM_GET_P2P_CAPS": ("gpuCount", "sizeof(NvU32)"),
}
SQUARED_COUNTS = {"NV0000_CTRL_CMD_SYSTEM_GET_P2P_CAPS"}


@dataclass(frozen=True)
class Field:
    kind: str
    at: int
    element: int
    count_at: int
    count_size: int
    count_squared: bool
    input_only: bool
    holds_clients: bool


@dataclass(frozen=True)
class Row:
    table: str
    id: int
    name: str
    size: int
    status_at: int
    has_get: bool
    any_size: bool
    removed: bool
    fields: list[Field]


def parse_row(line: str) -> Row:
    row = json.loads(line)
    row["fields"] = [Field(**field) for field in row["fields"]]
    return Row(**row)


def kinds_for(member: Member) -> tuple[str, ...]:
    """The kinds of field that can describe a member. None, if it is plain data."""
    if member.is_pointer:
        return ("pointer", "unused", "restored")
    if FD.fullmatch(member.path):
        return ("fd",)
    if CLIENT.fullmatch(member.path):
        return ("clients",) if member.in_array else ("client",)
    return ()


def goes_to_firmware(control: int) -> bool:
    """As in lib/abi/abi.c."""
    if control & 0x8000:
        return not control & 0x4000
    return control >> 16 in (0x2081, 0x2082)


class Checker:
    def __init__(self, tree: Tree, rows: list[Row], report: Report) -> None:
        self.tree = tree
        self.rows = rows
        self.report = report
        names = {row.name for row in rows}
        elements = {copy.element for name in names for copy in tree.copies_of(name)}
        self.values = tree.values(
            names | elements | {size for _, size in OTHER_COPIES.values()}
        )

    def run(self) -> None:
        for row in self.rows:
            if not row.removed and (call := self.find_call(row)):
                self.check_row(row, call)
        self.check_firmware_controls()

    def find_call(self, row: Row) -> Call | None:
        tree = self.tree
        if row.name in self.values:
            # A control that point releases have renumbered has a row for each id.
            ids = {
                other.id
                for other in self.rows
                if other.name == row.name and not other.removed
            }
            if self.values[row.name] not in ids:
                self.report.compare(row.name, "id", row.id, self.values[row.name])
        elif row.table == "control" and row.id in tree.control_names:
            self.report.error(
                row.name, f"its id belongs to {tree.control_names[row.id]}"
            )
            return None

        call = None
        if row.table == "control":
            call = tree.controls.get(row.id)
        elif row.table == "class":
            call = tree.classes.get(row.name)
        elif row.table == "uvm" and row.name in self.values:
            params = f"{row.name}_PARAMS"
            call = Call(params if params in tree.unit.types else "", False)
        elif row.name in self.values:
            if row.name not in ESCAPE_TYPES:
                self.report.error(row.name, "ESCAPE_TYPES does not name its struct")
                return None
            call = Call(ESCAPE_TYPES[row.name], False)
        if not call:
            self.report.note(row.name, f"{row.id:#x} is not in this source tree")
        return call

    def check_row(self, row: Row, call: Call) -> None:
        size = self.tree.unit.size(call.params) if call.params else 0
        members = self.tree.unit.members(call.params) if call.params else []

        if call.privileged:
            self.report.error(row.name, "needs privilege")
        if not row.any_size:
            self.report.compare(row.name, "size", row.size, size)
        elif row.size != size:
            self.report.note(
                row.name, f"has {size} bytes in this release, not {row.size}"
            )
        # NUMA_INFO's status is the state of the memory, not a result.
        if row.table in ("escape", "uvm") and row.name != "NV_ESC_NUMA_INFO":
            offsets = (member.at for member in members if STATUS.fullmatch(member.path))
            self.report.compare(
                row.name, "status offset", row.status_at, next(offsets, NO_STATUS)
            )
        self.check_fields(row, members)
        if call.params == "NV_CHANNEL_ALLOC_PARAMS":
            self.check_userd(row)

    def check_userd(self, row: Row) -> None:
        members = self.tree.unit.members(f"Nv{row.id:x}Control")
        places = {member.name: member.at for member in members}
        self.report.compare(row.name, "having GPGet", row.has_get, "GPGet" in places)
        # header.py holds our constants against this one.
        for usual in self.tree.unit.members("Nvc36fControl"):
            if usual.name in ("GPGet", "GPPut") and usual.name in places:
                self.report.compare(row.name, usual.name, usual.at, places[usual.name])

    def check_fields(self, row: Row, members: list[Member]) -> None:
        unmatched = list(row.fields)
        for member in members:
            subject = f"{row.name} {member.path}"
            kinds = ("client",) if subject in OTHER_CLIENTS else kinds_for(member)
            if not kinds or NEEDS_NO_FIELD.fullmatch(subject):
                continue
            fields = [
                one for one in unmatched if one.at == member.at and one.kind in kinds
            ]
            if not fields or (member.in_array and fields[0].kind != "clients"):
                self.report.error(
                    row.name, f"unlisted {kinds[0]} {member.path} at {member.at}"
                )
                continue
            unmatched.remove(fields[0])
            if member.is_pointer:
                self.check_pointer(row, fields[0], member, members)
        for field in unmatched:
            self.report.error(row.name, f"has no {field.kind} at {field.at}")

    def check_pointer(
        self, row: Row, field: Field, pointer: Member, members: list[Member]
    ) -> None:
        subject = f"{row.name}: {pointer.path}"
        copies = self.tree.copies_of(row.name)
        copy = next((one for one in copies if one.pointer == pointer.name), None)
        if row.name in OTHER_COPIES:
            count, element = OTHER_COPIES[row.name]
        elif copy:
            count, element = copy.count, copy.element
        else:
            if field.kind == "pointer":
                self.report.error(subject, "the driver copies no such buffer")
            return

        if field.kind != "pointer":
            self.report.error(subject, "the driver follows it")
            return
        counts = [(one.at, one.size) for one in members if one.path == count]
        count_at, count_size = counts[0] if counts else (0, 0)
        self.report.compare(
            subject, "element size", field.element, self.values[element]
        )
        self.report.compare(subject, "count offset", field.count_at, count_at)
        self.report.compare(subject, "count size", field.count_size, count_size)
        self.report.compare(
            subject, "squared", field.count_squared, row.name in SQUARED_COUNTS
        )
        self.report.compare(subject, "holding clients", field.holds_clients, "hClient" in pointer.name)
        if copy and field.input_only and not copy.input_only:
            self.report.error(subject, "the driver writes to it")

    def check_firmware_controls(self) -> None:
        """These pass without a row of their own, so they must be plain data."""
        listed = {row.id for row in self.rows if row.table == "control"}
        for control, call in self.tree.controls.items():
            if control in listed or not goes_to_firmware(control) or not call.params:
                continue
            for member in self.tree.unit.members(call.params):
                if kinds := kinds_for(member):
                    text = f"passes as flat, but has the {kinds[0]} {member.path}"
                    self.report.error(f"control {control:#x}", text)
