# SPDX-License-Identifier: MIT
"""A matrix product that Triton compiles at run time."""

import _common
import torch
import triton
import triton.language as tl


@triton.jit
def multiply(left, right, product, SIZE: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, SIZE, TILE):
        inner = start + tl.arange(0, TILE)
        left_tile = tl.load(left + rows[:, None] * SIZE + inner[None, :])
        right_tile = tl.load(right + inner[:, None] * SIZE + columns[None, :])
        total += tl.dot(left_tile, right_tile)
    tl.store(product + rows[:, None] * SIZE + columns[None, :], total)


left, right = (torch.from_numpy(_common.small_integers(n, 512, 512)) for n in (0, 1))
product = torch.empty(512, 512, device="cuda")
multiply[(8, 8)](left.cuda().half(), right.cuda().half(), product, SIZE=512, TILE=64)
assert torch.equal(product.cpu(), left @ right)
_common.torch_result("product", product)
