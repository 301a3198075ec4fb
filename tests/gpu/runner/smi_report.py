# SPDX-License-Identifier: MIT
"""Compares two reports of nvidia-smi -q."""

import re

LIVE = re.compile(
    r"^Timestamp|Memory Usage/(Used|Free)|/Utilization/|/Processes|/Performance State"
    r"|/Clocks Event Reasons|/Clocks/|Throughput|Current Temp|/GPU T\.Limit Temp"
    r"|Power Draw|/Voltage/|/Fan Speed|GPU Link Info/.*Current|BBX Object Flush"
)
# NVML gives up on the whole PCI identity when it cannot read the class code there.
FROM_PCI_SYSFS = re.compile(
    r"GPU Link Info/.*/(Host )?Max|/Bridge Chip/"
    r"|/PCI/(Bus|Device|Domain|(Base|Sub) Classcode|(Device|Bus|Sub System) Id)$"
)


def parse(lines: list[str]) -> dict[str, str]:
    """Maps each field's path of headings to its value."""
    fields = {}
    headings: list[tuple[int, str]] = []
    for line in lines:
        depth = len(line) - len(line.lstrip())
        name, colon, value = line.partition(" : ")
        headings = [h for h in headings if h[0] < depth] + [(depth, name.strip())]
        if colon:
            fields["/".join(title for _, title in headings)] = value.strip()
    return fields


def compare(
    native: list[str], ours: list[str], has_pci: bool
) -> tuple[list[str], list[str]]:
    """Returns the differences that are faults, and those that are expected."""
    theirs, mine = parse(native), parse(ours)
    faults: list[str] = []
    expected: list[str] = []
    for path in {**theirs, **mine}:
        if theirs.get(path) == mine.get(path) or "/Processes" in path:
            continue
        # A live reading may differ, but it must be there.
        live = LIVE.search(path) and mine.get(path, "N/A") != "N/A"
        excused = live or (not has_pci and FROM_PCI_SYSFS.search(path))
        (expected if excused else faults).append(
            f"{path}: {mine.get(path)} (native: {theirs.get(path)})"
        )
    return faults, expected
