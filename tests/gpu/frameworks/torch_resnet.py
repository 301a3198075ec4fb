# SPDX-License-Identifier: MIT
"""ResNet-50 training in bf16."""

import _common  # noqa: F401
import torch
import torchvision
from _training import be_repeatable, train

be_repeatable()
model = torchvision.models.resnet50().cuda()


def next_loss() -> torch.Tensor:
    images, labels = torch.rand(16, 3, 224, 224), torch.randint(1000, (16,))
    return torch.nn.functional.cross_entropy(model(images.cuda()), labels.cuda())


train(model, next_loss)
