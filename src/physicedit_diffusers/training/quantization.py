"""What takes bitsandbytes: a 4-bit base for small cards, as in QLoRA, and AdamW with 8-bit moments."""

from typing import Any

import torch
from bitsandbytes.nn import Linear4bit, Params4bit
from bitsandbytes.optim import AdamW8bit
from torch import nn


class QueuedAdamW8bit(AdamW8bit):
    """bitsandbytes waits for the GPU after each of 1,500 parameters, which only its paged optimisers need."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group_index, group in enumerate(self.param_groups):
            for index, parameter in enumerate(group["params"]):
                if parameter.grad is not None:
                    if not self.state[parameter]:
                        self.init_state(group, parameter, group_index, index)
                    self.update_step(group, parameter, group_index, index)


def quantize_base(pipe: Any, device: torch.device) -> None:
    """Put the transformer's blocks and the encoder on `device`. Unlike diffusers' own loader, this needs no GPU."""
    for blocks in (pipe.transformer.transformer_blocks, pipe.text_encoder.model.language_model.layers):
        for name in [name for name, layer in blocks.named_modules() if isinstance(layer, nn.Linear)]:
            blocks.set_submodule(name, _as_nf4(blocks.get_submodule(name)).to(device))
    # The embedding table takes a gigabyte, and a sample reads a few hundred of its rows.
    table = pipe.text_encoder.to(device).get_input_embeddings().cpu()
    table.register_forward_pre_hook(lambda _, inputs: inputs[0].cpu())
    table.register_forward_hook(lambda _, inputs, rows: rows.to(device))


def _as_nf4(layer: Any) -> nn.Module:
    """It is quantised when it moves to its device."""
    small = Linear4bit(layer.in_features, layer.out_features, False, layer.weight.dtype, device="meta")
    small.weight = Params4bit(layer.weight.data, requires_grad=False, quant_type="nf4", module=small)
    small.bias = layer.bias
    return small
