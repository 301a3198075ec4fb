# SPDX-License-Identifier: MIT
"""The CPU time and memory of processes and their descendants."""

import re
import time
from contextlib import suppress
from pathlib import Path

from runner.processes import family


def members(ancestors: list[int]) -> set[int]:
    return {pid for ancestor in ancestors for pid in family(ancestor)}


def cpu_seconds(pids: set[int]) -> float:
    total = 0.0
    for pid in pids:
        with suppress(OSError):
            # As clock_getcpuclockid(); /proc counts only in steps of 10 ms.
            total += time.clock_gettime(~pid << 3 | 2)
    return total


def read_mebibytes(path: str, name: str) -> float:
    found = re.search(rf"^{name}: +(\d+) kB", Path(path).read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0


def mapped_mebibytes(pids: set[int]) -> float:
    total = 0.0
    for pid in pids:
        with suppress(OSError):
            total += read_mebibytes(f"/proc/{pid}/smaps_rollup", "Pss")
    return total


def machine_mebibytes() -> float:
    """Also sees what no process maps, such as the driver's own memory."""
    meminfo = "/proc/meminfo"
    return read_mebibytes(meminfo, "MemTotal") - read_mebibytes(meminfo, "MemAvailable")
