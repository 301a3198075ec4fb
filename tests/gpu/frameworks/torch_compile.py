# SPDX-License-Identifier: MIT
"""torch.compile with CUDA graphs."""

import _common
import torch


def block(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (torch.relu(inputs @ weights) * 2 + inputs).sum(dim=1)


replays = 0
replay = torch.cuda.CUDAGraph.replay


def count_replay(graph: torch.cuda.CUDAGraph) -> None:
    global replays
    replays += 1
    replay(graph)


torch.cuda.CUDAGraph.replay = count_replay
compiled = torch.compile(block, mode="reduce-overhead", fullgraph=True)
weights = torch.from_numpy(_common.small_integers(0, 256, 256))

for step in range(1, 9):
    inputs = torch.from_numpy(_common.small_integers(step, 512, 256))
    torch.compiler.cudagraph_mark_step_begin()
    sums = compiled(inputs.cuda(), weights.cuda()).cpu()
    assert torch.equal(sums, block(inputs, weights)), f"step {step} is wrong"
assert replays, "no graph was replayed"
_common.torch_result("sums", sums)
