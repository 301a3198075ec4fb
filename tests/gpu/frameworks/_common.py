# SPDX-License-Identifier: MIT
"""
What the framework cases share. Each other file here is one case. It prints
"result" lines, which the check compares with those of the native run.
"""

import faulthandler
import hashlib
import os
import signal
from typing import Any

import numpy

# Also proves that a port's fault handling coexists with the application's.
faulthandler.enable()
faulthandler.register(signal.SIGTERM, chain=True)

# The libraries read these when they load, so import this file first.
os.environ.update(
    CUBLAS_WORKSPACE_CONFIG=":4096:8",
    HF_HUB_OFFLINE="1",
    NCCL_IB_DISABLE="1",
    NCCL_RAS_ENABLE="0",
    NCCL_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="2",
    TORCHINDUCTOR_COMPILE_THREADS="1",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
)


def result(name: str, values: Any) -> None:
    array = numpy.ascontiguousarray(values)
    assert numpy.isfinite(array).all(), f"{name} is not finite"
    digest = hashlib.sha256(array.tobytes()).hexdigest()[:16]
    norm = numpy.sqrt((numpy.abs(array).astype(numpy.float64) ** 2).sum())
    print(f"result {name} {digest} {norm:.9g}")


def torch_result(name: str, tensor: Any) -> None:
    result(name, tensor.detach().cpu().double().numpy())


def small_integers(seed: int, *shape: int) -> Any:
    """Sums of products of these are exact, whichever kernel an autotuner picks."""
    return numpy.random.default_rng(seed).integers(-2, 3, shape).astype("float32")
