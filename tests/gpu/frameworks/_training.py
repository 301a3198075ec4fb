# SPDX-License-Identifier: MIT
"""A repeatable training loop in bf16."""

from collections.abc import Callable

import torch
from _common import result, torch_result


def be_repeatable() -> None:
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)


def train(model: torch.nn.Module, next_loss: Callable[[], torch.Tensor]) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    losses = []
    model.train()
    for _ in range(5):
        with torch.autocast("cuda", torch.bfloat16):
            loss = next_loss()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    result("losses", losses)
    torch_result("weights", torch.stack([p.norm() for p in model.parameters()]))
