# SPDX-License-Identifier: MIT
"""What a source tree of NVIDIA's open kernel modules says about the ABI."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dwarf import Unit, evaluate, macros

COMPILER = shlex.split(os.environ.get("CC", "cc"))
SDK = "src/common/sdk/nvidia/inc"
RMAPI = "src/nvidia/src/kernel/rmapi"
LEGACY = "src/nvidia/interface/deprecated/rmapi_deprecated_control.c"
INCLUDE_FOLDERS = (
    SDK,
    "src/common/inc",
    "src/nvidia/arch/nvalloc/unix/include",
    "kernel-open/common/inc",
    "kernel-open/nvidia-uvm",
)
HEADERS = (
    "stddef.h",
    "nvtypes.h",
    "nvmisc.h",
    "nvos.h",
    "alloc/alloc_channel.h",
    "nvstatus.h",
    "nverror.h",
    "nv_escape.h",
    "nv-ioctl.h",
    "nv-ioctl-numa.h",
    "nv-unix-nvos-params-wrappers.h",
    "uvm_linux_ioctl.h",
    "swref/published/turing/tu102/dev_vm.h",
)
# Display classes define the same macros in conflicting ways.
UNWANTED_HEADER = re.compile(
    r"cl[0-9a-f]{2}7[a-f]\w+\.h|cl(?!9072)[89a-f][0-9a-f]7[0-9a-f]\.h"
)

METHOD = re.compile(
    r"/\*flags=\*/\s*(\w+)u,\s*/\*accessRight=\*/\s*\w+,\s*"
    r"/\*methodId=\*/\s*(\w+)u,\s*/\*paramSize=\*/\s*(?:sizeof\((\w+)\)|0)"
)
DOCUMENTED = re.compile(
    r"#define\s+(\w+)\s+\(?(0x\w+?)U?\)?\s*/\* finn: (.*INTERFACE_ID.*)"
)
RESOURCE = re.compile(
    r"External Class\s*\*/\s*(\w+),.*?Alloc Param Info\s*\*/\s*RS_\w+(?:\((\w+)\))?"
    r".*?Flags\s*\*/(.*?)/\*",
    re.DOTALL,
)
CASE = re.compile(r"case (\w+_CTRL_\w+):(.*?)(?=case \w+_CTRL_|\Z)", re.DOTALL)
COPY = re.compile(
    r"RMAPI_PARAM_COPY_INIT\((\S+),[^,]*->(\w+),[^,]*,\s*(?:[^,]*->)?(\w+),\s*([^;]*)\);"
)
NO_COPY_OUT = "RMAPI_PARAM_COPY_FLAGS_SKIP_COPYOUT"
LEGACY_COPY = re.compile(
    r"CONVERT_TO_V2(?:_EX)?\((\w+)_V2,\s*\w+,\s*\w+,\s*(\w+),\s*\w+,\s*(\w+),"
    r"\s*NV_TRUE,\s*(\w+),"
)


@dataclass(frozen=True)
class Copy:
    """A buffer behind a control: two members' names, and a C expression."""

    pointer: str
    count: str
    element: str
    input_only: bool


@dataclass(frozen=True)
class Call:
    """A control or a class. Its params are a type's name, or empty for none."""

    params: str
    privileged: bool


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root = root.resolve()
        found = re.search(r"NVIDIA_VERSION = (\S+)", self.read("version.mk"))
        if not found:
            raise ValueError(f"{root}/version.mk names no version")
        self.version = found[1]
        self.compiler = [*COMPILER, "-w", "-DNV_LINUX"]
        self.compiler += [f"-I{root / folder}" for folder in INCLUDE_FOLDERS]
        self.source = "".join(f'#include "{name}"\n' for name in self._headers())
        self.unit = Unit(self.compiler, self.source)
        self.macros = macros(self.compiler, self.source)
        self.control_names: dict[int, str] = {}
        self.controls = self._controls()
        self.classes = self._classes()
        self.copies = self._copies()

    def read(self, path: str | Path) -> str:
        return (self.root / path).read_text(errors="replace")

    def real_name(self, name: str) -> str:
        """NVIDIA keeps the old name of a type or a control as a macro."""
        while self.macros.get(name, "").isidentifier():
            name = self.macros[name]
        return name

    def _headers(self) -> list[str]:
        sdk = self.root / SDK
        paths = sorted(sdk.glob("ctrl/**/*.h")) + sorted(sdk.glob("class/cl*.h"))
        wanted = (path for path in paths if not UNWANTED_HEADER.fullmatch(path.name))
        classes = self.root / "src/nvidia/generated/g_allclasses.h"
        return [*HEADERS, *map(str, wanted), str(classes)]

    def _controls(self) -> dict[int, Call]:
        """The driver's dispatch tables, and else what the headers document."""
        controls = {}
        for path in (self.root / SDK).glob("ctrl/**/*.h"):
            for name, number, origin in DOCUMENTED.findall(self.read(path)):
                guesses = re.findall(r"(\w+)_MESSAGE_ID", origin)
                guesses += [f"{name.replace('_CMD_', '_')}_PARAMS", f"{name}_PARAMS"]
                known = (guess for guess in guesses if guess in self.unit.types)
                controls[int(number, 16)] = Call(next(known, ""), False)
                self.control_names[int(number, 16)] = name
        flags = self.read("src/nvidia/inc/kernel/rmapi/control.h")
        unprivileged = int(
            re.findall(r"RMCTRL_FLAGS_NON_PRIVILEGED +(0x\w+)", flags)[0], 16
        )
        for path in self.root.glob("src/nvidia/generated/g_*_nvoc.c"):
            for bits, number, params in METHOD.findall(self.read(path)):
                controls[int(number, 16)] = Call(
                    self.real_name(params), not int(bits, 16) & unprivileged
                )
        return controls

    def _classes(self) -> dict[str, Call]:
        text = self.read(f"{RMAPI}/resource_list.h")
        return {
            name: Call(
                self.real_name(params),
                bool(re.search("ALLOC_(KERNEL_)?PRIVILEGED", flags)),
            )
            for name, params, flags in RESOURCE.findall(text)
        }

    def _copies(self) -> dict[str, list[Copy]]:
        copies: dict[str, list[Copy]] = {}
        text = self.read(f"{RMAPI}/embedded_param_copy.c")
        text = text.partition("embeddedParamCopyOut(")[0]
        for name, body in CASE.findall(text):
            copies[self.real_name(name)] = [
                Copy(pointer, count, element, f"{slot}.flags |= {NO_COPY_OUT}" in body)
                for slot, pointer, count, element in COPY.findall(body)
            ]
        text = re.sub("//.*", "", self.read(LEGACY))
        for name, pointer, count, element in LEGACY_COPY.findall(text):
            copy = Copy(pointer, count, f"sizeof({element})", False)
            copies[self.real_name(name)] = [copy]
        return copies

    def copies_of(self, control: str) -> list[Copy]:
        return self.copies.get(self.real_name(control), [])

    def values(self, expressions: Iterable[str]) -> dict[str, int]:
        """Evaluates C expressions, less the bare names that are not defined."""
        defined = set(self.macros) | set(self.unit.enumerators)
        known = (
            text for text in expressions if text in defined or not text.isidentifier()
        )
        return evaluate(self.compiler, self.source, known)
