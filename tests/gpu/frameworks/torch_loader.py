# SPDX-License-Identifier: MIT
"""A pinning DataLoader whose workers are forked after CUDA has started."""

import _common
import torch
from torch.utils.data import DataLoader, TensorDataset

BATCH = 32

images = torch.from_numpy(_common.small_integers(0, 16 * BATCH, 3, 64, 64))
expected = images.cuda()
loader = DataLoader(
    TensorDataset(images),
    batch_size=BATCH,
    num_workers=2,
    pin_memory=True,
    multiprocessing_context="fork",
)

for epoch in range(3):
    batches = []
    for (batch,) in loader:
        assert batch.is_pinned()
        batches.append(batch.cuda(non_blocking=True))
    received = torch.cat(batches)
    assert torch.equal(received, expected), f"epoch {epoch} arrived changed"
_common.torch_result("images", received)
