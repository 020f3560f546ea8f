"""The LoRA that training adds to the transformer."""

from typing import Any

import torch
from peft import LoraConfig
from peft.tuners.lora import Linear
from torch.nn import functional

from ..editing.compat import use_lora_class
from ..editing.qwen.lora import LORA_MODULES, LORA_NAME

# Nothing reads the last block's text output, so these would get no gradient and stall DDP.
UNREACHED_IN_LAST_BLOCK = ("attn.add_q_proj", "attn.to_add_out", "txt_mlp.net.2")


class MixedPrecisionLora(Linear):
    """Keeps float32 weights but casts those, where peft casts the much larger activations. Its scale is 1."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        down, up = (side[LORA_NAME].weight.to(x.dtype) for side in (self.lora_A, self.lora_B))
        result = self.base_layer(x)
        return torch.addmm(result.flatten(0, -2), functional.linear(x, down).flatten(0, -2), up.T).view_as(result)


def add_lora(transformer: Any, rank: int) -> None:
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=list(LORA_MODULES))
    use_lora_class(config, torch.nn.Linear, MixedPrecisionLora)
    transformer.add_adapter(config, LORA_NAME)
    for weight in lora_weights(transformer).values():
        weight.data = weight.data.float()
    for name in UNREACHED_IN_LAST_BLOCK:
        transformer.transformer_blocks[-1].get_submodule(name).requires_grad_(False)


def lora_weights(transformer: Any) -> dict[str, torch.Tensor]:
    """The parameters themselves, under the keys that a checkpoint has."""
    named = transformer.named_parameters(prefix="transformer")
    return {name.replace(f".{LORA_NAME}", ""): weight for name, weight in named if ".lora_" in name}
