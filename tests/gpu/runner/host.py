# SPDX-License-Identifier: MIT
"""Gets the GPU host ready, without changing any of its settings."""

import atexit
import glob
import os
import subprocess
import sys

SLOW_IMPORTS = (
    "torch, torchvision, torch._inductor.compile_fx",
    "transformers.models.gpt2.modeling_gpt2",
    "jax, cupyx.scipy.sparse",
)


def hold_gpu() -> str:
    """Returns the card's name and the driver's version."""
    # Open to the end, or the driver would set the card up for each process.
    for node in glob.glob("/dev/nvidia[0-9]*"):
        os.open(node, os.O_RDONLY)
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True, timeout=60).strip()


def warm_imports() -> None:
    """Reads the frameworks from a cold disk in the background."""
    for modules in SLOW_IMPORTS:
        command = [sys.executable, "-c", f"import {modules}"]
        quiet = subprocess.DEVNULL
        atexit.register(subprocess.Popen(command, stdout=quiet, stderr=quiet).kill)
