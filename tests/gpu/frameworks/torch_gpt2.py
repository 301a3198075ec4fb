# SPDX-License-Identifier: MIT
"""GPT-2 training in bf16, then generation."""

import _common
import torch
from _training import be_repeatable, train
from transformers import AutoModelForCausalLM, GPT2Config

be_repeatable()
config = GPT2Config()
with torch.device("cuda"):
    # The backward pass of the fused attention kernels is not repeatable.
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")


def next_loss() -> torch.Tensor:
    tokens = torch.randint(config.vocab_size, (4, 256)).cuda()
    return model(input_ids=tokens, labels=tokens).loss


train(model, next_loss)

prompt = torch.randint(config.vocab_size, (2, 16)).cuda()
generated = model.eval().generate(
    prompt,
    attention_mask=torch.ones_like(prompt),
    min_new_tokens=32,
    max_new_tokens=32,
    do_sample=True,
    pad_token_id=config.eos_token_id,
)
assert generated.shape == (2, 48), generated.shape
_common.torch_result("generated", generated)
