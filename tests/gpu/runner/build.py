# SPDX-License-Identifier: MIT
"""Compiles CUDA programs, keeping those whose sources have not changed."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .layout import TESTS


def build_program(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    stamp = folder / f"{source.stem}.sha256"
    text = source.read_bytes()
    # By content, because times do not survive the trip to a GPU host.
    headers = b"".join(h.read_bytes() for h in sorted(TESTS.glob("*.h")))
    digest = hashlib.sha256(text + headers).hexdigest()
    if program.exists() and stamp.exists() and stamp.read_text() == digest:
        return program

    # A machine with no GPU builds for the H100 and H200.
    arch = "native" if os.path.exists("/dev/nvidiactl") else "sm_90"
    command = ["nvcc", "-O2", f"-arch={arch}", "-o", str(program.resolve())]
    command += [f"-I{TESTS}", source.name, "-lcuda"]
    if b"-rdc=true" in text:
        command.append("-rdc=true")
    if b"needs -G" in text:
        command = [word for word in command if word != "-O2"] + ["-G", "-g"]
    if not shutil.which("nvcc"):
        sys.exit(f"{program} is out of date, and nvcc is not on PATH")
    if subprocess.run(command, cwd=source.parent, timeout=300).returncode:
        sys.exit(f"{source} did not compile")
    stamp.write_text(digest)
    return program


def build_programs(sources: list[Path], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda s: build_program(s, folder), sources))
