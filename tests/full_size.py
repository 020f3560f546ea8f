"""Qwen-Image-Edit and a checkpoint at their real sizes, as sparse files of zeros that take next to no disk."""

import json
import struct

import torch
from diffusers import AutoencoderKLQwenImage, FlowMatchEulerDiscreteScheduler, QwenImageTransformer2DModel
from transformers import (
    Qwen2_5_VLForConditionalGeneration,
    Qwen2VLImageProcessor,
    Qwen2VLProcessor,
    Qwen2VLVideoProcessor,
)

from benchmarks.real_shapes import FULL_ENCODER_DEPTH, real_encoder_config
from physicedit_diffusers import TransitionQueryAdapter
from physicedit_diffusers.editing.qwen.lora import LORA_MODULES
from physicedit_diffusers.sandbox.wiring import SCHEDULE, control_tokenizer

DTYPE_NAMES = {torch.bfloat16: "BF16", torch.float32: "F32", torch.int8: "I8"}


def write_zeros(weights, path, **metadata):
    """A safetensors file with the shapes and dtypes of `weights`."""
    header, end = {"__metadata__": {"format": "pt"} | metadata}, 0
    for name, weight in weights.items():
        span = [end, end := end + weight.numel() * weight.element_size()]
        header[name] = {"dtype": DTYPE_NAMES[weight.dtype], "shape": list(weight.shape), "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)


def write_shards(model, folder, stem):
    """Linux refuses to map a file that is larger than the RAM."""
    shards, size = {}, 0
    for name, weight in model.state_dict().items():
        shards.setdefault(f"{stem}-{size // 2**31:05}.safetensors", {})[name] = weight.bfloat16()
        size += 2 * weight.numel()
    for file, weights in shards.items():
        write_zeros(weights, folder / file)
    index = {"metadata": {"total_size": size}, "weight_map": {key: file for file in shards for key in shards[file]}}
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps(index))


def write_full_size(folder):
    """Returns the base's folder and the checkpoint's file."""
    base, tokenizer = folder / "base", control_tokenizer()
    with torch.device("meta"):
        transformer, vae, adapter = QwenImageTransformer2DModel(), AutoencoderKLQwenImage(), TransitionQueryAdapter()
        encoder = Qwen2_5_VLForConditionalGeneration(real_encoder_config(tokenizer, FULL_ENCODER_DEPTH))
    for name, model in (("transformer", transformer), ("vae", vae)):
        model.save_config(base / name)
        write_shards(model, base / name, "diffusion_pytorch_model")
    encoder.config.save_pretrained(base / "text_encoder")
    write_shards(encoder, base / "text_encoder", "model")
    processor = Qwen2VLProcessor(Qwen2VLImageProcessor(), tokenizer, Qwen2VLVideoProcessor())
    small = {"scheduler": FlowMatchEulerDiscreteScheduler(**SCHEDULE), "tokenizer": tokenizer, "processor": processor}
    for name, part in small.items():
        part.save_pretrained(base / name)
    parts = small | {"transformer": transformer, "vae": vae, "text_encoder": encoder}
    index = {name: [part.__module__.partition(".")[0], type(part).__name__] for name, part in parts.items()}
    (base / "model_index.json").write_text(json.dumps(index | {"_class_name": "QwenImageEditPlusPipeline"}))

    shapes = {}
    for name in (f"transformer_blocks.{block}.{module}" for block in range(60) for module in LORA_MODULES):
        outputs, inputs = transformer.get_submodule(name).weight.shape
        shapes |= {f"{name}.lora_A.default.weight": (128, inputs), f"{name}.lora_B.default.weight": (outputs, 128)}
    for name, weight in adapter.texture_head.state_dict().items():
        shapes |= {f"pipe.visual_thinking_adapter.head_{head}.{name}": weight.shape for head in ("dino", "vae")}
    weights = {name: torch.empty(shape, dtype=torch.bfloat16, device="meta") for name, shape in shapes.items()}
    write_zeros(weights, folder / "checkpoint.safetensors")
    return base, folder / "checkpoint.safetensors"
