# SPDX-License-Identifier: MIT
"""An all-reduce by two ranks on one card, which NCCL takes to be on two hosts."""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from array import array

WORDS = 4 << 20
ROUNDS = 10
NCCL_UINT32, NCCL_SUM = 3, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def call(function, *arguments) -> None:
    error = function(*arguments)
    assert not error, f"{function.__name__} returned {error}"


def allocate() -> ctypes.c_void_p:
    address = ctypes.c_void_p()
    call(cuda.cuMemAlloc_v2, ctypes.byref(address), ctypes.c_size_t(4 * WORDS))
    return address


def take_part(rank: int, unique_id: UniqueId) -> None:
    context, communicator = ctypes.c_void_p(), ctypes.c_void_p()
    call(cuda.cuInit, 0)
    call(cuda.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
    call(cuda.cuCtxSetCurrent, context)
    call(nccl.ncclCommInitRank, ctypes.byref(communicator), 2, unique_id, rank)
    given, summed = allocate(), allocate()
    count, seconds = ctypes.c_size_t(WORDS), []

    for step in range(ROUNDS):
        call(cuda.cuMemsetD32_v2, given, step << 8 * rank, count)
        call(cuda.cuCtxSynchronize)
        start = time.perf_counter()
        how = (NCCL_UINT32, NCCL_SUM, communicator, None)
        call(nccl.ncclAllReduce, given, summed, count, *how)
        call(cuda.cuCtxSynchronize)
        seconds.append(time.perf_counter() - start)

        words = array("I", bytes(4 * WORDS))
        address = ctypes.c_void_p(words.buffer_info()[0])
        call(cuda.cuMemcpyDtoH_v2, address, summed, ctypes.c_size_t(4 * WORDS))
        assert words == array("I", [step * 0x101]) * WORDS
    call(nccl.ncclCommDestroy, communicator)
    if not rank:
        print("result last word:", words[-1])
        print(f"an all-reduce takes {statistics.median(seconds) * 1000:.1f} ms")


os.environ.update(
    NCCL_HOSTID=f"host-{os.getpid()}",
    NCCL_IB_DISABLE="1",
    NCCL_RAS_ENABLE="0",
    NCCL_SOCKET_IFNAME="lo",
)
cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
if sys.argv[1:]:
    take_part(1, UniqueId.from_buffer_copy(bytes.fromhex(sys.argv[1])))
else:
    first = UniqueId()
    call(nccl.ncclGetUniqueId, ctypes.byref(first))
    with subprocess.Popen([sys.executable, __file__, bytes(first).hex()]) as second:
        take_part(0, first)
    assert not second.returncode
