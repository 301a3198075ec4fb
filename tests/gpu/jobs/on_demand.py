# SPDX-License-Identifier: MIT
"""Trains for some steps at its start and for each line of input, and prints the results."""

import itertools
import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch

torch.manual_seed(0)
with torch.device("cuda"):
    layers = [torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 256)]
    model = torch.nn.Sequential(*layers)

for _ in itertools.chain([""], sys.stdin):
    for _ in range(20):
        inputs = torch.randn(512, 256, device="cuda")
        loss = (model(inputs) - inputs.roll(1, 1)).square().mean()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(parameter.grad, alpha=0.5)
                parameter.grad = None
    print(loss.item().hex(), model[0].weight.sum().item().hex(), flush=True)
