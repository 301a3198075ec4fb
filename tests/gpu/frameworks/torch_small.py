# SPDX-License-Identifier: MIT
"""Training that an emulated guest can bear: torch.optim imports far too much."""

import _common
import torch

print("imported torch")
# On the GPU, since the CPU's random numbers depend on its vector unit.
torch.manual_seed(0)
with torch.device("cuda"):
    model = torch.nn.Sequential(
        torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    )
inputs = torch.from_numpy(_common.small_integers(0, 256, 64)).pin_memory()
labels = (torch.arange(256) % 10).cuda()

losses = []
for step in range(10):
    scores = model(inputs.cuda(non_blocking=True))
    loss = torch.nn.functional.cross_entropy(scores, labels)
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.sub_(parameter.grad, alpha=0.1)
            parameter.grad = None
    losses.append(loss.item())
    print(f"step {step}: loss {losses[-1]}")

assert losses[-1] < losses[0], "nothing was learnt"
_common.result("losses", losses)
_common.torch_result("weights", model[0].weight)
