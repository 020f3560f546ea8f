"""The single safetensors file that the paper's authors released."""

import re
from pathlib import Path
from statistics import mode

from ..qwen.lora import LORA_MODULES
from .checkpoint import Checkpoint, Shapes, Weights, build_adapter, check_shapes, read_weights

RELEASED_QUERIES = 64
HEADS = "pipe.visual_thinking_adapter.head_"
STREAM_OF_ENCODER = {"dino": "structure", "vae": "texture"}
# From the release's names to ours, in order.
TEACHER_RENAMES = (
    (r"_time_embed", ".keyframe_embedding"),
    (r"_resampler_adapter\.net", ".projection"),
    (r"_resampler\.pos_emb", ".position_embedding"),
    (r"_resampler\.layers\.(\d+)\.0", r".layers.\1.attention"),
    (r"_resampler\.layers\.(\d+)\.1\.net", r".layers.\1.feed_forward"),
    (r"_resampler", ""),
)


def read_released(path: Path) -> Checkpoint:
    weights = read_weights(path)
    blocks = {int(match[1]) for key in weights if (match := re.match(r"transformer_blocks\.(\d{1,3})\.", key))}
    depth = max(blocks, default=0) + 1
    width = _usual_size(weights, rf"{HEADS}\w+\.(2\.bias|2\.weight)", 0)
    expected = _lora_shapes(weights, depth)
    for encoder in STREAM_OF_ENCODER:
        expected |= _mlp_shapes(f"{HEADS}{encoder}", width, width)
    teacher_keys = [key for key in weights if key.startswith(("pipe.dino_", "pipe.vae_"))]
    for encoder in STREAM_OF_ENCODER if teacher_keys else ():
        expected |= _teacher_shapes(weights, f"pipe.{encoder}", width)
    check_shapes(weights, expected, path)

    heads = {
        key.replace(f"{HEADS}{encoder}", f"{stream}_head"): weight
        for encoder, stream in STREAM_OF_ENCODER.items()
        for key, weight in weights.items()
        if key.startswith(f"{HEADS}{encoder}")
    }
    # Their queries are the encoder's spare embedding rows themselves.
    heads["query_offset"] = heads["texture_head.2.bias"].new_zeros(RELEASED_QUERIES, width)
    return Checkpoint(
        adapter=build_adapter({"width": width, "num_queries": RELEASED_QUERIES, "mixing": "released"}, heads, path),
        lora={f"transformer.{key.replace('.default', '')}": value for key, value in weights.items() if ".lora_" in key},
        depth=depth,
        teacher={_teacher_name(key): weights[key] for key in teacher_keys} or None,
    )


def _teacher_name(key: str) -> str:
    for pattern, replacement in TEACHER_RENAMES:
        key = re.sub(pattern, replacement, key)
    _, encoder, rest = key.split(".", 2)
    return f"{STREAM_OF_ENCODER[encoder]}.{rest}"


def _usual_size(weights: Weights, pattern: str, axis: int) -> int:
    """The file states no config, so sizes come from what most keys agree on."""
    sizes = [weight.shape[axis] for key, weight in weights.items() if re.fullmatch(pattern, key) and weight.ndim]
    return mode(sizes or [0])


def _lora_shapes(weights: Weights, depth: int) -> Shapes:
    rank, width = (_usual_size(weights, r".*\.lora_A\..*", axis) for axis in (0, -1))
    shapes: Shapes = {}
    for block in range(depth):
        for module in LORA_MODULES:
            name = f"transformer_blocks.{block}.{module}"
            shapes[f"{name}.lora_A.default.weight"] = (rank, 4 * width if "_mlp" in module else width)
            shapes[f"{name}.lora_B.default.weight"] = (6 * width if "_mod" in module else width, rank)
    return shapes


def _teacher_shapes(weights: Weights, prefix: str, output_width: int) -> Shapes:
    resampler, heads_width = f"{prefix}_resampler", 512
    width = _usual_size(weights, rf"{resampler}\..*norm.*", 0)
    shapes = _mlp_shapes(f"{resampler}_adapter.net", width, output_width) | _layer(f"{resampler}.norm", width)
    shapes[f"{prefix}_time_embed.weight"] = (6, width)
    shapes[f"{resampler}.latents"] = (RELEASED_QUERIES, width)
    shapes[f"{resampler}.pos_emb.weight"] = (_usual_size(weights, rf"{resampler}\.pos_emb\.weight", 0), width)
    for layer in (f"{resampler}.layers.0", f"{resampler}.layers.1"):
        for norm in ("0.norm_media", "0.norm_latents", "1.net.0"):
            shapes |= _layer(f"{layer}.{norm}", width)
        shapes |= _layer(f"{layer}.1.net.1", 4 * width, width) | _layer(f"{layer}.1.net.3", width, 4 * width)
        shapes[f"{layer}.0.to_q.weight"] = (heads_width, width)
        shapes[f"{layer}.0.to_kv.weight"] = (2 * heads_width, width)
        shapes[f"{layer}.0.to_out.weight"] = (width, heads_width)
    return shapes


def _mlp_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return _layer(f"{name}.0", 3 * outputs, inputs) | _layer(f"{name}.2", outputs, 3 * outputs)


def _layer(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
