# SPDX-License-Identifier: MIT
"""Takes the GPU from a running case, and watches its memory come back."""

import os
import signal
import subprocess
import time

from .link import Link
from .processes import Server, family

CUE = "ready to lose the GPU"
SECONDS_TO_FREE = 30


def memory_holders() -> set[int]:
    command = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    listing = subprocess.check_output(command, text=True, timeout=20)
    return {int(word) for word in listing.split() if word.isdigit()}


def lose_gpu(gpud: Server, link: Link | None) -> list[str]:
    """Cuts the link, or without one kills the worker. Returns what went wrong."""
    holders = memory_holders()
    workers = holders & family(gpud.process.pid)
    if link:
        link.cut()
    else:
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
    if not workers:
        return [f"no worker is among the GPU's processes, {sorted(holders)}"]

    deadline = time.monotonic() + SECONDS_TO_FREE
    while workers & memory_holders():
        if time.monotonic() > deadline:
            return [f"the memory was still held after {SECONDS_TO_FREE} s"]
        time.sleep(0.3)
    return []
