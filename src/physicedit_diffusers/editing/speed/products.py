"""The forms that a linear layer and its LoRAs can take. Each function leaves the layer that it is given as it is."""

import copy
from importlib import import_module
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import nn

TINY = 1e-12  # fp8 divides a row by its largest value, so a row of zeros would give NaN


class SideBySide(nn.ModuleList):
    """Layers of one input, which become one product when they take another form."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([layer(x) for layer in self], dim=-1)


def is_product(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear | BaseTunerLayer) or type(layer).__name__ == SideBySide.__name__


def kept(layer: nn.Module) -> nn.Module:
    """The same weights under a copy of the LoRAs' settings, which no later `set_adapters` reaches."""
    if not isinstance(layer, BaseTunerLayer):
        return layer
    return copy.deepcopy(layer, {id(shared): shared for shared in (layer.get_base_layer(), *layer.parameters())})


def in_float32(layer: nn.Module, device: torch.device) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The (outputs, inputs) weight and the bias, with the LoRAs added before anything is rounded."""
    if isinstance(layer, nn.ModuleList):
        weights, biases = zip(*(in_float32(part, device) for part in layer), strict=True)
        return torch.cat(weights), torch.cat(biases)
    linear: Any = layer  # plain, or peft's
    if isinstance(layer, BaseTunerLayer):
        linear = copy.deepcopy(layer).to(device, torch.float32)
        if not linear.disable_adapters and not linear.merged:
            linear.merge()
    weight, bias = linear.weight.detach(), None if linear.bias is None else linear.bias.detach()
    return weight.to(device, torch.float32), None if bias is None else bias.to(device, torch.float32)


def linear_of(weight: torch.Tensor, bias: torch.Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}), assign=True)
    return layer.requires_grad_(False)


def merged(layer: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """One plain product."""
    if type(layer) is nn.Linear:
        return layer
    weight, bias = in_float32(layer, device)
    return linear_of(round_fairly(weight, dtype), None if bias is None else bias.to(dtype))


def in_fp8(layer: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    torchao = import_module("torchao.quantization")
    weight, bias = in_float32(layer, device)
    weight = round_fairly(weight, dtype).masked_fill(~weight.any(dim=1, keepdim=True), TINY)
    layer = linear_of(weight, None if bias is None else bias.to(dtype))
    options = {"granularity": torchao.PerRow(), "activation_value_lb": TINY, "set_inductor_config": False}
    torchao.quantize_(layer, torchao.Float8DynamicActivationFloat8WeightConfig(**options))
    return layer


def round_fairly(weight: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Round a float32 matrix up or down by chance, the same way each time, so that the mean is kept.

    The base's weights are bfloat16 numbers already, so rounding to the nearest would undo a weak LoRA.
    """
    if dtype != torch.bfloat16:
        return weight.to(dtype)
    generator, lost_bits = torch.Generator().manual_seed(0), 2**16 - 1
    # The sum of a draw for each row and one for each column is as good as a draw for each weight, and much faster.
    rows, columns = (torch.randint(2**16, (n,), generator=generator, dtype=torch.int32) for n in weight.shape)
    chance = (rows.to(weight.device)[:, None] + columns.to(weight.device)).bitwise_and_(lost_bits)
    return chance.add_(weight.view(torch.int32)).bitwise_and_(~lost_bits).view(torch.float32).to(dtype)
