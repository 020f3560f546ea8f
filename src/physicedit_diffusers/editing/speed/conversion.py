"""Giving a fused transformer's layers another form, one block at a time."""

import gc

import torch
from torch import nn

from ..qwen.layers import rewritten
from .blocks import FusedBlock
from .fused import FusedTransformer
from .int8 import in_int8
from .modulation import Modulation, in_basis, time_basis
from .products import in_fp8, is_product, linear_of, merged

CONVERTERS = {"merged": merged, "int8": in_int8, "fp8": in_fp8}


def convert(transformer: FusedTransformer, products: str, device: torch.device) -> None:
    """Each layer visits `device` alone and returns, so this needs little memory there.

    The old weights go as they are replaced, unless another pipeline still uses them.
    """
    gc.collect()  # the stock transformer may be held by nothing but its own hooks
    home, dtype, blocks = transformer.device, transformer.dtype, transformer.transformer_blocks
    merge_outer_layers(transformer)
    for index in range(len(blocks)):
        blocks[index] = converted_block(blocks[index], products, device, dtype).to(home)
    if products != "merged":
        basis = time_basis(transformer, device)
        layers: list[nn.Module] = [in_basis(layer, basis, dtype) for layer in transformer.modulation.layers]
        transformer.modulation = Modulation(layers, linear_of(basis.to(dtype), None)).to(home)
    transformer.products = products


def converted_block(block: FusedBlock, products: str, device: torch.device, dtype: torch.dtype) -> nn.Module:
    def replace(layer: nn.Module) -> nn.Module | None:
        # Serving engines report that the image MLP's output layer is the one that fp8 harms.
        form = "merged" if products == "fp8" and layer is block.image.mlp_out else products
        return CONVERTERS[form](layer, device, dtype) if is_product(layer) else None

    return rewritten(block, replace)


def merge_outer_layers(transformer: FusedTransformer) -> None:
    """The layers outside the blocks are small and sensitive, so they only take their LoRAs."""
    device, dtype = transformer.device, transformer.dtype
    for name, child in transformer.named_children():
        if name not in ("transformer_blocks", "modulation"):
            view = rewritten(child, lambda layer: merged(layer, device, dtype) if is_product(layer) else None)
            transformer.add_module(name, view)
