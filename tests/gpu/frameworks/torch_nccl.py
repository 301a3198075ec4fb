# SPDX-License-Identifier: MIT
"""NCCL's collectives, with one rank."""

import _common
import torch
from torch import distributed

torch.cuda.set_device(0)
distributed.init_process_group(
    "nccl", store=distributed.HashStore(), rank=0, world_size=1
)
original = torch.from_numpy(_common.small_integers(0, 1024, 1024))
values = original.cuda()
gathered, exchanged = torch.zeros_like(values), torch.zeros_like(values)

distributed.all_reduce(values)
distributed.broadcast(values, 0)
distributed.all_gather_into_tensor(gathered, values)
distributed.all_to_all_single(exchanged, gathered)
distributed.barrier(device_ids=[0])
assert torch.equal(exchanged.cpu(), original)
_common.torch_result("exchanged", exchanged)
distributed.destroy_process_group()
