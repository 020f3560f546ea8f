"""Rotated int8 products, as in ComfyUI's ConvRot, on comfy-kitchen's kernels.

A Hadamard rotation of each group of input channels spreads outliers over the group, so one scale a row is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import nn
from torch.nn import functional
from transformers import Qwen2_5_VLForConditionalGeneration

from ..compat import imported, private
from ..qwen.layers import rewritten
from .products import in_float32

GROUP_SIZES = (256, 64, 16, 4)


@dataclass(frozen=True)
class Kernels:
    rotate: Callable[..., torch.Tensor]
    quantize: Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
    multiply: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    cuda_linear: Callable[..., torch.Tensor] | None  # all three in one
    dtype_codes: dict[torch.dtype, int]
    devices: tuple[str, ...]  # where `multiply` runs on integer instructions


@cache
def int8_kernels() -> Kernels:
    if not find_spec("comfy_kitchen"):
        raise ModuleNotFoundError("8-bit weights need comfy-kitchen: pip install comfy-kitchen", name="comfy_kitchen")
    kitchen, portable = import_module("comfy_kitchen"), "comfy_kitchen.backends.eager"
    fits_its_build = int((torch.version.cuda or "0").partition(".")[0]) >= 13  # which needs CUDA 13's driver
    return Kernels(
        rotate=imported(portable, "rotate_int8_convrot_weight"),
        quantize=imported(portable, "quantize_int8_rowwise"),
        multiply=kitchen.mm_int8,
        cuda_linear=private("comfy_kitchen", torch.ops.comfy_kitchen, "int8_linear") if fits_its_build else None,
        dtype_codes=private("comfy_kitchen", kitchen, "DTYPE_TO_CODE"),
        devices=tuple(kind for kind in ("cpu", "cuda") if has_int8_products(torch.device(kind))),
    )


def has_int8_products(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.version.hip is None
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_vnni"))


class Int8Linear(nn.Module):
    """`weight` holds the rotated rows as (outputs, inputs) integers, and `scale` their (outputs, 1) steps."""

    def __init__(self, weight: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.weight, self.scale = nn.Parameter(weight, False), nn.Parameter(scale, False)
        self.bias = None if bias is None else nn.Parameter(bias, False)
        self.group, self.kernels = group_size(weight.shape[1]), int8_kernels()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kernels, scale = self.kernels, self.scale.float()
        if x.is_cuda and kernels.cuda_linear:
            return kernels.cuda_linear(x, self.weight, scale, self.bias, kernels.dtype_codes[x.dtype], True, self.group)
        # The library's own portable layer copies the weights at each call, which takes longer than their product.
        rows = kernels.rotate(x.flatten(0, -2), self.group)
        if x.device.type in kernels.devices:
            integers, steps = kernels.quantize(rows.float())
            result = kernels.multiply(integers, self.weight.T) * steps * scale.T
        else:
            result = functional.linear(rows, self.weight.to(x.dtype)) * scale.T
        return (result if self.bias is None else result + self.bias).to(x.dtype).unflatten(0, x.shape[:-1])


class Int8Embedding(nn.Module):
    """A table of rows with a step for each. `anchor` has the dtype that they are given in, and follows `to`."""

    def __init__(self, table: nn.Embedding, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        weight, scale = _quantized(table.weight.detach(), lambda rows: rows.to(device, torch.float32))
        self.weight, self.scale = nn.Parameter(weight, False), nn.Parameter(scale, False)
        self.anchor = nn.Parameter(weight.new_ones((), dtype=dtype), False)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return (self.weight[ids] * self.scale[ids]).to(self.anchor.dtype)


def group_size(inputs: int) -> int:
    if inputs % GROUP_SIZES[-1]:
        raise ValueError(f"A layer with {inputs} inputs cannot take int8, which needs a multiple of 4.")
    return next(size for size in GROUP_SIZES if inputs % size == 0)


def in_int8(layer: nn.Module, device: torch.device, dtype: torch.dtype) -> Int8Linear:
    weight, bias = in_float32(layer, device)
    rotate = partial(int8_kernels().rotate, group_size=group_size(weight.shape[1]))
    return Int8Linear(*_quantized(weight, rotate), None if bias is None else bias.to(dtype))


def _quantized(
    weight: torch.Tensor, prepare: Callable[[torch.Tensor], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Integers and each row's step, made from a few rows at a time."""
    if weight.is_meta:  # a shell, for stored weights
        return weight.to(torch.int8), weight[:, :1].float()
    integers, steps = zip(*(int8_kernels().quantize(prepare(rows)) for rows in weight.split(1024)), strict=True)
    return torch.cat(integers), torch.cat(steps)


def prepare_rotations(device: torch.device, dtype: torch.dtype) -> None:
    """The library builds each matrix on first use, which in compiled code would mean compiling twice."""
    for size in GROUP_SIZES:
        int8_kernels().rotate(torch.zeros(1, size, device=device, dtype=dtype), size)


def layers_in_int8(module: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    def replace(layer: nn.Module) -> nn.Module | None:
        if isinstance(layer, nn.Embedding):
            return Int8Embedding(layer, device, dtype)
        return in_int8(layer, device, dtype) if isinstance(layer, nn.Linear) else None

    return rewritten(module, replace)


def encoder_parts(encoder: Qwen2_5_VLForConditionalGeneration) -> list[str]:
    """Those that take int8. The vision tower is small, and keeps its dtype."""
    layers = (f"layers.{index}" for index in range(len(encoder.model.language_model.layers)))
    return [*(f"model.language_model.{name}" for name in ("embed_tokens", *layers)), "lm_head"]


def encoder_in_int8(encoder: Qwen2_5_VLForConditionalGeneration) -> Qwen2_5_VLForConditionalGeneration:
    parts = {encoder.get_submodule(name) for name in encoder_parts(encoder)}
    device, dtype = encoder.device, encoder.dtype
    return rewritten(encoder, lambda part: layers_in_int8(part, device, dtype) if part in parts else None)
