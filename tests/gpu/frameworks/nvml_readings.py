# SPDX-License-Identifier: MIT
"""pynvml follows this process's memory and the card's sensors as they change."""

import ctypes
import os
import time

import pynvml

GIB = 1 << 30

pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
cuda = ctypes.CDLL("libcuda.so.1")
context, memory = ctypes.c_void_p(), ctypes.c_uint64()


def own_memory() -> int:
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
    return sum(p.usedGpuMemory for p in processes if p.pid == os.getpid())


assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
before = own_memory()
assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(GIB)) == 0
assert own_memory() >= before + GIB, (before, own_memory())
assert pynvml.nvmlDeviceGetMemoryInfo(gpu).used >= GIB
assert cuda.cuMemFree_v2(memory) == 0
assert own_memory() < before + GIB, (before, own_memory())

assert 0 < pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU) < 110
assert pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu <= 100
milliwatts = pynvml.nvmlDeviceGetPowerUsage(gpu)
deadline = time.monotonic() + 10
while pynvml.nvmlDeviceGetPowerUsage(gpu) == milliwatts:
    assert time.monotonic() < deadline, f"the power stays at {milliwatts} mW"
    time.sleep(0.1)
