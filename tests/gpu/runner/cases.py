# SPDX-License-Identifier: MIT
"""The list of cases, and what the unusual ones need."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .build import build_programs
from .layout import API_PROGRAMS, TESTS

PORTS = ("native", "preload", "signal", "module")

INSPECTED = TESTS / "jobs/inspected.cu"
# Each case of the script "tools", and the program that it needs.
TOOLS = {
    "ncu": "ncu",
    "ncu_refused": "ncu",
    "gdb": "cuda-gdb",
    "gdb_refused": "cuda-gdb",
    "core_dump": "cuda-gdb",
    "nsys": "nsys",
}

# The first pattern that matches gives a case's ports.
PORTS_BY_CASE = (
    ("isolation.real_nodes_show", ("native",)),
    ("isolation.no_pci_device", ("module",)),
    ("isolation.*", ("preload", "signal")),
    # A guest has one forwarder, and so one key.
    ("keys.*", ("preload", "signal")),
    ("tools.gdb_refused", ("preload",)),
    ("tools.*_refused", ("preload", "signal")),
    # Among signals for page faults, cuda-gdb does not stop in a kernel.
    ("tools.gdb", ("native", "preload", "module")),
    ("*_refused", ("preload", "signal", "module")),
    ("loss.*", ("preload", "signal", "module")),
    ("*.worker_killed", ("preload", "signal", "module")),
    # Without userfaultfd, the kernel cannot wait for a page: these get EFAULT.
    ("file_io.ring_*", ("native", "preload", "module")),
    ("file_io.raw_*", ("native", "preload", "module")),
    # Under "run", a page that is registered in part has no turns.
    ("order.shared_page_crossing", ("native", "module")),
    # It moves the whole context, which takes minutes in an emulated guest.
    ("channels.checkpoint", ("native", "preload", "signal")),
    ("frameworks.torch_small", PORTS),
    ("frameworks.nvml_readings", PORTS),
    # Each would take many minutes in an emulated guest.
    ("frameworks.*", ("native", "preload", "signal")),
    ("*", PORTS),
)


@dataclass(frozen=True)
class Case:
    name: str
    command: tuple[str, ...]

    @property
    def ports(self) -> tuple[str, ...]:
        return next(p for name, p in PORTS_BY_CASE if fnmatchcase(self.name, name))

    @property
    def is_framework(self) -> bool:
        return self.name.startswith("frameworks.")

    @property
    def draws(self) -> bool:
        return self.name.startswith(("egl.", "vulkan.frame"))

    @property
    def needs_keys(self) -> bool:
        return self.name.startswith(("keys.", "tools."))

    @property
    def expects_refusal(self) -> bool:
        return self.name.startswith("keys.") or self.name.endswith("_refused")

    @property
    def loses_gpu(self) -> bool:
        return self.name.endswith((".worker_killed", ".link_cut"))

    @property
    def cuts_link(self) -> bool:
        return self.name == "loss.link_cut"

    @property
    def needs_fixed_layout(self) -> bool:
        return self.name == "managed.worker_addresses"

    def seconds(self, port: str) -> int:
        if port == "module":
            return 330 if self.is_framework or self.name.startswith("tools.") else 45
        return 150 if self.is_framework else 25


def matches(name: str, patterns: list[str]) -> bool:
    """A pattern is a case, a group, a glob, or "cuda" for all but frameworks."""
    return any(
        fnmatchcase(name, pattern)
        or fnmatchcase(name, f"{pattern}.*")
        or (pattern == "cuda" and not name.startswith("frameworks."))
        for pattern in patterns
    )


def cuda_sources() -> list[Path]:
    return sorted(TESTS.glob("*.cu")) + [INSPECTED]


def tool_cases(inspected: Path) -> list[Case]:
    """For those of NVIDIA's tools that this host has."""
    return [
        Case(f"tools.{name}", (str(TESTS / "tools"), name, str(inspected)))
        for name, tool in TOOLS.items()
        if shutil.which(tool)
    ]


def framework_cases() -> list[Case]:
    return [
        Case(f"frameworks.{script.stem}", (sys.executable, str(script)))
        for script in sorted(TESTS.glob("frameworks/[a-z]*.py"))
    ]


def find_cases(programs: Path) -> list[Case]:
    cases = []
    *built, inspected = build_programs(cuda_sources(), programs)
    for program in built + sorted(API_PROGRAMS.glob("*")):
        listing = subprocess.run([program, "--list"], stdout=subprocess.PIPE, text=True)
        if listing.returncode:
            sys.exit(f"{program} does not start")
        cases += [
            Case(f"{program.name}.{name}", (str(program), name))
            for name in listing.stdout.split()
        ]
    # Last, by when their slow first imports have been warmed.
    return cases + tool_cases(inspected) + framework_cases()
