# SPDX-License-Identifier: MIT
"""The profiler, whose records the GPU writes to host memory."""

import _common
import torch
from torch.profiler import ProfilerActivity, profile

LAUNCHES = 20

values = torch.from_numpy(_common.small_integers(0, 1024, 1024)).cuda()
values.sin_()
torch.cuda.synchronize()
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
    for _ in range(LAUNCHES):
        values.sin_()
    torch.cuda.synchronize()

kernels = [
    event
    for event in profiler.events()
    if event.device_type == torch.autograd.DeviceType.CUDA and "sin" in event.name
]
microseconds = [event.time_range.elapsed_us() for event in kernels]
assert len(kernels) == LAUNCHES, f"{len(kernels)} kernels were recorded"
assert all(0 < time < 1e6 for time in microseconds), microseconds
_common.torch_result("values", values)
