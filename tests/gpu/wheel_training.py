# SPDX-License-Identifier: MIT
"""What ./wheel trains: a small classifier, which must learn as it does on the CPU."""

import os

import torch


def train(device: str) -> list[float]:
    torch.manual_seed(0)
    inputs, labels = torch.randn(256, 64), torch.arange(256) % 10
    model = torch.nn.Sequential(
        torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for _ in range(50):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def holds_a_local_gpu() -> bool:
    """A real node that libcuda has mapped shows here under its own name."""
    with open("/proc/self/maps") as maps:
        return any(" /dev/nvidia" in line for line in maps)


def main() -> None:
    losses = train("cuda")
    print(f"{torch.cuda.get_device_name()}: loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    with open("/proc/self/maps") as maps:
        print(*{line.split()[-1] for line in maps if "/libcuda.so" in line})
    assert os.geteuid() != 0 and not holds_a_local_gpu()
    assert losses[-1] < losses[0] / 2, "nothing was learnt"
    torch.testing.assert_close(losses, train("cpu"), rtol=0.02, atol=0.02)


main()
