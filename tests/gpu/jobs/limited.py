# SPDX-License-Identifier: MIT
"""Checks what CUDA shows and gives to a key with max-gpu-memory = 4G."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

GIB = 1 << 30
OUT_OF_MEMORY, UNKNOWN_ERROR = 2, 999
cuda = ctypes.CDLL("libcuda.so.1")


def free_memory() -> int:
    free, total = c_size_t(), c_size_t()
    assert not cuda.cuMemGetInfo_v2(byref(free), byref(total))
    print(f"{free.value >> 20} of {total.value >> 20} MiB are free", flush=True)
    assert total.value == 4 * GIB
    return free.value


def allocate(size: int, managed: bool = False) -> tuple[int, c_void_p]:
    address = c_void_p()
    if managed:
        return cuda.cuMemAllocManaged(byref(address), c_size_t(size), 1), address
    return cuda.cuMemAlloc_v2(byref(address), c_size_t(size)), address


context, size = c_void_p(), c_size_t()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
assert not cuda.cuCtxSetCurrent(context)
assert not cuda.cuDeviceTotalMem_v2(byref(size), 0) and size.value == 4 * GIB, size

start = free_memory()
assert 3 * GIB < start < 4 * GIB
error, plain = allocate(start - (8 << 20))
assert not error and free_memory() < 16 << 20
assert allocate(GIB)[0] == OUT_OF_MEMORY
assert not cuda.cuMemFree_v2(plain)

error, managed = allocate(2 * GIB, managed=True)
assert not error and free_memory() <= start - 2 * GIB
error, _ = allocate(2 * GIB, managed=True)
assert error == UNKNOWN_ERROR, error
assert not cuda.cuMemsetD8_v2(managed, 7, c_size_t(4096)) and not cuda.cuCtxSynchronize()
assert ctypes.string_at(managed, 4096) == b"\7" * 4096
assert not cuda.cuMemFree_v2(managed) and free_memory() > start - GIB // 4
assert not allocate(2 * GIB, managed=True)[0]
