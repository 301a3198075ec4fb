# SPDX-License-Identifier: MIT
"""
Usage: models.py MODEL. Times PyTorch steps with seeded random weights and data.
An empty sample says that its imports are done. It then takes one for each line
on its input, as driver/client.py asks, and leaves the GPU alone until the first.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

BATCH = 64
TENSORS, TENSOR_WORDS = 128, 4 << 20

# Does one step, and returns a number that the native run must agree with.
Step = Callable[[], float]


def resnet_trainer() -> Callable[[Any, Any], float]:
    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def train(images: Any, labels: Any) -> float:
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return train


def resnet() -> Step:
    train = resnet_trainer()
    images = torch.randn(BATCH, 3, 224, 224).cuda()
    labels = torch.randint(1000, (BATCH,)).cuda()
    return lambda: train(images, labels)


def resnet_loader() -> Step:
    train = resnet_trainer()
    # Small integers, so that their sums prove exactly what arrived. The count
    # is a prime, so that a reused buffer never gets the same batch again.
    images = torch.randint(-2, 3, (251, 3, 224, 224), dtype=torch.float32)
    sums = images.sum(dim=(1, 2, 3)).cuda()
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(images, torch.arange(len(images))),
        batch_size=BATCH,
        sampler=itertools.cycle(range(len(images))),
        num_workers=4,
        pin_memory=True,
        multiprocessing_context="fork",
    )
    batches = iter(loader)

    def step() -> float:
        batch, labels = (part.cuda(non_blocking=True) for part in next(batches))
        intact = (batch.sum(dim=(1, 2, 3)) == sums[labels]).all()
        # A damaged batch makes the loss NaN, with no second read-back.
        return train(batch / intact, labels)

    return step


def gpt2() -> Any:
    with torch.device("cuda"):
        return GPT2LMHeadModel(GPT2Config())


def gpt2_train() -> Step:
    model = gpt2()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    tokens = torch.randint(model.config.vocab_size, (8, 1024)).cuda()

    def step() -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def gpt2_generate() -> Step:
    model = gpt2().eval()

    def step() -> float:
        prompt = torch.randint(model.config.vocab_size, (1, 16)).cuda()
        tokens = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=32,
            max_new_tokens=32,
            do_sample=False,
            pad_token_id=model.config.eos_token_id,
        )
        return float(sum(tokens[0].tolist()))

    return step


def random_weights() -> dict[str, Any]:
    return {
        str(index): torch.randint(1 << 31, (TENSOR_WORDS,), device="cuda").int()
        for index in range(TENSORS)
    }


def fingerprint(weights: dict[str, Any]) -> float:
    sums = [(int(name) + 1) * part.sum() for name, part in weights.items()]
    return float(torch.stack(sums).remainder(1 << 40).sum().item())


def model_load() -> Step:
    # In memory, as a file that was read before is.
    file = tempfile.NamedTemporaryFile(dir="/dev/shm")
    safetensors.torch.save_file(random_weights(), file.name)
    torch.cuda.empty_cache()
    return lambda: fingerprint(safetensors.torch.load_file(file.name, device="cuda"))


def model_save() -> Step:
    file = tempfile.NamedTemporaryFile(dir="/dev/shm")
    weights = random_weights()

    def step() -> float:
        safetensors.torch.save_file(weights, file.name)
        saved = safetensors.torch.load_file(file.name)
        return fingerprint({name: part[::1021] for name, part in saved.items()})

    return step


# Each model's untimed and timed steps in a sample. The loader's untimed steps
# use up the batches that it prepared while the other clients were measured.
MODELS = {
    "model_load": (model_load, 0, 1),
    "model_save": (model_save, 0, 1),
    "resnet": (resnet, 2, 10),
    "resnet_loader": (resnet_loader, 9, 15),
    "gpt2_train": (gpt2_train, 2, 6),
    "gpt2_generate": (gpt2_generate, 0, 2),
}


def main(name: str) -> None:
    create, untimed, timed = MODELS[name]
    step = None
    torch.manual_seed(0)
    torch.set_num_threads(2)
    print("sample 0 0", flush=True)
    for _ in sys.stdin:
        step = step or create()
        for _ in range(untimed):
            step()
        start = time.perf_counter()
        answers = [step() for _ in range(timed)]
        milliseconds = (time.perf_counter() - start) * 1e3 / timed
        if name != "gpt2_generate":
            # The activations of all the training clients would not fit at once.
            torch.cuda.empty_cache()
        print("sample", milliseconds, untimed + timed, sum(answers), flush=True)


if __name__ == "__main__":
    # Each takes seconds, so a model imports only its own.
    if sys.argv[1].startswith("resnet"):
        import torchvision
    elif sys.argv[1].startswith("model"):
        import safetensors.torch
    else:
        from transformers import GPT2Config, GPT2LMHeadModel
    main(sys.argv[1])
