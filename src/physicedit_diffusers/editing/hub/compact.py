"""The compact model's transformer and encoder: int8 products and a small modulation, in a file for each layer."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from accelerate import init_empty_weights
from diffusers import QwenImageTransformer2DModel
from torch import nn
from transformers import Qwen2_5_VLConfig, Qwen2_5_VLForConditionalGeneration

from ..qwen.layers import rewritten
from ..speed.conversion import converted_block, merge_outer_layers
from ..speed.fused import FusedTransformer, fuse
from ..speed.int8 import encoder_in_int8, encoder_parts, layers_in_int8
from ..speed.modulation import Modulation, in_basis, modulation_inputs, time_basis
from ..speed.products import in_float32, is_product, linear_of
from .checkpoint import Weights, check_shapes, read_weights
from .contents import COMPACT_FOLDERS

OUTER_FILE = "outer.safetensors"  # all that is not in a layer's own file
BASIS_KEY = "modulation.basis.weight"
PROBES = 32  # inputs on which each converted layer is compared with its original

# A file's weights, and the relative errors of its layers by their kind.
Converted = tuple[Weights, dict[str, list[float]]]


def compact_files(
    transformer: QwenImageTransformer2DModel,
    encoder: Qwen2_5_VLForConditionalGeneration,
    folder: Path,
    device: torch.device,
) -> dict[Path, Callable[[], Converted]]:
    """What computes each file. The caller writes them in this order, and may skip those that it has."""
    own, of_encoder = (folder / COMPACT_FOLDERS[name] for name in ("transformer", "text_encoder"))
    transformer.save_config(own)
    encoder.config.save_pretrained(of_encoder)
    fused = fuse(transformer)
    merge_outer_layers(fused)
    files: dict[Path, Callable[[], Converted]] = {own / OUTER_FILE: partial(_outer_layers, fused, device)}
    for index in range(len(fused.transformer_blocks)):
        files[own / f"block-{index:02}.safetensors"] = partial(_block, fused, index, own, device)
    parts = encoder_parts(encoder)
    for index, name in enumerate(parts):
        files[of_encoder / f"part-{index:02}.safetensors"] = partial(_encoder_part, encoder, name, device)
    inside = tuple(f"{name}." for name in parts)
    rest = {key: weight for key, weight in encoder.state_dict().items() if not key.startswith(inside)}
    return files | {of_encoder / OUTER_FILE: lambda: (rest, {})}


def read_compact_transformer(folder: Path, dtype: torch.dtype) -> FusedTransformer:
    """The weights stay mapped from their files."""
    folder, meta = folder / COMPACT_FOLDERS["transformer"], torch.device("meta")
    with init_empty_weights():
        transformer = fuse(QwenImageTransformer2DModel.from_config(QwenImageTransformer2DModel.load_config(folder)))
    basis = read_weights(folder / OUTER_FILE)[BASIS_KEY].to(meta)
    blocks = [converted_block(block, "int8", meta, dtype) for block in transformer.transformer_blocks]
    layers: list[nn.Module] = [in_basis(layer, basis, dtype) for layer in transformer.modulation.layers]
    transformer.transformer_blocks, transformer.products = nn.ModuleList(blocks), "int8"
    transformer.modulation = Modulation(layers, linear_of(basis, None))

    with_layers = rewritten(transformer, lambda part: None if part is transformer else part)
    with_layers.add_module("modulation_layers", nn.ModuleList(layers))
    _fill(with_layers, folder, dtype)
    return transformer


def read_compact_encoder(folder: Path, dtype: torch.dtype) -> Qwen2_5_VLForConditionalGeneration:
    folder = folder / COMPACT_FOLDERS["text_encoder"]
    with init_empty_weights():
        encoder = encoder_in_int8(Qwen2_5_VLForConditionalGeneration(Qwen2_5_VLConfig.from_pretrained(folder)))
    _fill(encoder, folder, dtype)
    return encoder.eval()


def _fill(shell: nn.Module, folder: Path, dtype: torch.dtype) -> None:
    weights = {
        key: weight for file in sorted(folder.glob("*.safetensors")) for key, weight in read_weights(file).items()
    }
    check_shapes(weights, {key: tuple(weight.shape) for key, weight in shell.state_dict().items()}, folder)
    for key, weight in weights.items():
        if weight.is_floating_point() and not key.endswith(".scale"):
            weights[key] = weight.to(dtype)
    shell.requires_grad_(False).load_state_dict(weights, assign=True)


def _outer_layers(transformer: FusedTransformer, device: torch.device) -> Converted:
    weights = {
        key: value for key, value in transformer.state_dict().items() if not key.startswith("transformer_blocks.")
    }
    return weights | {BASIS_KEY: time_basis(transformer, device)}, {}


def _block(transformer: FusedTransformer, index: int, folder: Path, device: torch.device) -> Converted:
    original, dtype = transformer.transformer_blocks[index], transformer.dtype
    block = converted_block(original, "int8", device, dtype)
    weights = block.state_dict(prefix=f"transformer_blocks.{index}.")
    errors = {"blocks": list(_product_errors(original, block, device)), "modulation": []}

    basis = read_weights(folder / OUTER_FILE)[BASIS_KEY].to(device)  # the stored one, also when a run resumes
    times = torch.rand(PROBES, generator=torch.Generator().manual_seed(index))
    inputs = modulation_inputs(transformer, times, device)
    for place in (2 * index, 2 * index + 1):
        layer = in_basis(transformer.modulation.layers[place], basis, dtype)
        weights |= layer.state_dict(prefix=f"modulation_layers.{place}.")
        actual = layer((inputs @ basis.T).to(dtype))
        errors["modulation"].append(_error(actual, transformer.modulation.layers[place], inputs))
    return weights, errors


def _encoder_part(encoder: Qwen2_5_VLForConditionalGeneration, name: str, device: torch.device) -> Converted:
    original = encoder.get_submodule(name)
    part = layers_in_int8(original, device, encoder.dtype)
    return part.state_dict(prefix=f"{name}."), {"encoder": list(_product_errors(original, part, device))}


def _product_errors(original: nn.Module, converted: nn.Module, device: torch.device) -> Iterator[float]:
    generator = torch.Generator().manual_seed(0)
    for name, layer in converted.named_modules():
        if is_product(before := original.get_submodule(name)):
            inputs = torch.randn(PROBES, layer.get_parameter("weight").shape[1], generator=generator).to(device)
            yield _error(layer(inputs), before, inputs)


def _error(actual: torch.Tensor, original: nn.Module, inputs: torch.Tensor) -> float:
    expected = nn.functional.linear(inputs, *in_float32(original, inputs.device))
    return float((actual - expected).norm() / expected.norm().clamp_min(1e-30))
