# SPDX-License-Identifier: MIT
"""Where things are, in the GPU bundle and in a checkout."""

import os
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]

if (TESTS.parent / "in-guest").exists():
    BIN = TESTS.parent / "bin"
    IN_GUEST = TESTS.parent / "in-guest"
    PROGRAMS = TESTS.parent / "programs"
else:
    BIN = TESTS.parents[1] / os.environ.get("BUILD", "build")
    IN_GUEST = TESTS.parents[1] / "scripts/in-guest"
    PROGRAMS = BIN / "gpu-programs"

# Those that the build has compiled, for want of their headers on a GPU host.
API_PROGRAMS = BIN / "tests/gpu/apis"


def find_nvidia_tools() -> None:
    """Adds NVIDIA's usual folders to this process's search paths."""
    for variable, folder in (
        ("PATH", "/usr/local/cuda/bin"),
        ("PATH", "/usr/local/nvidia/bin"),
        ("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64"),
    ):
        folders = [f for f in os.environ.get(variable, "").split(":") if f]
        if os.path.isdir(folder) and folder not in folders:
            os.environ[variable] = ":".join([*folders, folder])
