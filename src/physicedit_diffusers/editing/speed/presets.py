"""`optimize`: what each preset does to a given transformer on a given device."""

from dataclasses import dataclass, field
from importlib.util import find_spec

import torch
from diffusers import QwenImageTransformer2DModel
from diffusers.models.transformers.transformer_qwenimage import QwenDoubleStreamAttnProcessor2_0

from ..defaults import PRESETS
from ..method.reasoning import Decoding, decode_step
from ..qwen.residence import is_offloaded_in_parts
from .blocks import Stream, join_streams
from .compiling import RecordedDecoding, compile_for_any_length, compile_obstacle
from .fused import FusedTransformer, is_optimized
from .int8 import has_int8_products, int8_kernels, prepare_rotations
from .reuse import NO_REUSE, Reuse


@dataclass
class Preset:
    """What remains of a preset on this machine."""

    products: str  # as in `FusedTransformer`
    compile: bool
    left_out: list[str] = field(default_factory=list)


def checked_reuse(preset: str, settings: dict[str, float]) -> Reuse:
    if preset not in PRESETS:
        raise ValueError(f"The preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
    if settings and preset != "fast":
        raise ValueError(f"Only `fast` takes {', '.join(settings)}.")
    if unknown := settings.keys() - Reuse.__annotations__.keys():
        raise ValueError(f"`fast` has no setting `{min(unknown)}`, only: {', '.join(Reuse.__annotations__)}.")
    return Reuse(**settings) if preset == "fast" else NO_REUSE  # type: ignore[arg-type]


def resolve_preset(transformer: QwenImageTransformer2DModel, name: str, device: torch.device, compile: bool) -> Preset:
    """Decide everything, and refuse what cannot be done, before anything changes."""
    present = transformer.products if is_optimized(transformer) else None
    if present in ("int8", "fp8"):
        if name == "exact":
            raise ValueError(f"This transformer cannot take `exact`: its products are already in {present}.")
        preset = Preset(present, compile)
        if name not in (present, "fast"):
            preset.left_out.append(f"{name} products, since they are already in {present}")
    elif present == "own" or (present is None and _is_quantised(transformer)):
        preset = Preset("own", False, ["merging, 8-bit products and compilation, since the base is quantised"])
    else:
        products, lack = products_for(name, device, transformer.dtype)
        preset = Preset(products, compile, [lack] if lack else [])
    if preset.products == "int8":
        int8_kernels()  # which may not be installed
    if preset.products != present:
        _check_rewritable(transformer, name)
    if preset.compile and (lack := compile_obstacle(device)):
        preset.compile = False
        preset.left_out.append(f"compilation, which needs {lack}")
    return preset


def products_for(preset: str, device: torch.device, dtype: torch.dtype) -> tuple[str, str | None]:
    """The form that a preset gives to unquantised products, and what it must leave out."""
    if preset == "exact":
        return "merged", None
    if preset == "int8":
        return "int8", None if has_int8_products(device) else f"integer products, which {device} lacks: it saves memory"
    fp8_lack = _fp8_obstacle(device, dtype)
    if preset == "fp8":
        return ("merged", f"fp8 products, which need {fp8_lack}") if fp8_lack else ("fp8", None)
    # int8 is closer to the original and as fast, except on the data-centre chips from Hopper on.
    if not fp8_lack and torch.cuda.get_device_capability(device)[0] in (9, 10):
        return "fp8", None
    if dtype == torch.bfloat16 and has_int8_products(device) and find_spec("comfy_kitchen"):
        return "int8", None
    return "merged", "8-bit products, which need bfloat16, comfy-kitchen, and a CUDA GPU or a CPU with AVX-512 VNNI"


def choose_kernels(transformer: FusedTransformer, device: torch.device, compile: bool) -> Decoding:
    """Set the blocks' attention and compilation, and return the decoding that goes with them."""
    join, finish = (compile_for_any_length(f) if compile else f for f in (join_streams, Stream.after_attention))
    backend = _best_attention(device, transformer.dtype)
    for block in transformer.transformer_blocks:
        block.join, block.finish = join, finish
        block.attention_options["backend"] = block.attention_options["backend"] or backend
    if compile and transformer.products == "int8":
        prepare_rotations(device, transformer.dtype)
    # On a CPU, decoding waits for memory and not for launches.
    return RecordedDecoding(torch.compile(decode_step) if compile and device.type == "cuda" else decode_step)


def _is_quantised(transformer: QwenImageTransformer2DModel) -> bool:
    is_plain = (type(weight) is torch.nn.Parameter and weight.element_size() > 1 for weight in transformer.parameters())
    return not all(is_plain)


def _check_rewritable(transformer: QwenImageTransformer2DModel, preset: str) -> None:
    obstacles = {
        "it is offloaded in parts; call `optimize` first": is_offloaded_in_parts(transformer),
        "it has a cache; call `transformer.disable_cache()` first": transformer.is_cache_enabled,
        "it has an attention processor of its own": any(
            type(each) is not QwenDoubleStreamAttnProcessor2_0 for each in transformer.attn_processors.values()
        ),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ValueError(f"This transformer cannot take `{preset}`: {obstacle}.")


def _best_attention(device: torch.device, dtype: torch.dtype) -> str | None:
    """A back end for Hopper and later, where PyTorch's default flash kernel leaves much of the chip idle."""
    if device.type != "cuda" or dtype == torch.float32 or (major := torch.cuda.get_device_capability(device)[0]) < 9:
        return None
    return "_flash_3" if major == 9 and find_spec("flash_attn_3") else "_native_cudnn"


def _fp8_obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 9):
        return f"a GPU of compute capability 8.9 or later, not {device}"
    if dtype != torch.bfloat16:
        return "a pipeline in bfloat16"
    return None if find_spec("torchao") else "torchao (the `fp8` extra)"
