# SPDX-License-Identifier: MIT
"""A CUDA tensor that torch.multiprocessing shares with another process."""

from typing import Any

import _common
import torch
import torch.multiprocessing


def double(queue: Any) -> None:
    tensor = queue.get()
    tensor *= 2
    torch.cuda.synchronize()
    del tensor


def main() -> None:
    context = torch.multiprocessing.get_context("spawn")
    queue = context.SimpleQueue()
    child = context.Process(target=double, args=(queue,))
    child.start()

    original = torch.from_numpy(_common.small_integers(0, 1024, 1024))
    shared = original.cuda() + 1
    queue.put(shared)
    child.join()
    assert child.exitcode == 0, f"the child ended with {child.exitcode}"
    assert torch.equal(shared.cpu(), (original + 1) * 2)
    _common.torch_result("shared", shared)


if __name__ == "__main__":
    main()
