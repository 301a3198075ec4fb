# SPDX-License-Identifier: MIT
"""Trains from a pinned DataLoader, printing each loss, until its input closes."""

import select
import sys

import _common  # noqa: F401
import torch
from _training import be_repeatable
from torch.utils.data import DataLoader, TensorDataset

be_repeatable()
data = TensorDataset(torch.randn(2048, 8, 256), torch.randint(10, (2048,)))
loader = DataLoader(data, batch_size=64, shuffle=True, pin_memory=True)
layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
body = torch.nn.TransformerEncoder(layer, 4)
model = torch.nn.Sequential(body, torch.nn.Flatten(), torch.nn.Linear(2048, 10)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

# The backward pass of the fused attention kernels is not repeatable.
with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
    while not select.select([sys.stdin], [], [], 0)[0]:
        for inputs, labels in loader:
            outputs = model(inputs.cuda(non_blocking=True))
            loss = torch.nn.functional.cross_entropy(outputs, labels.cuda())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item().hex(), flush=True)
