"""A base and a checkpoint of the real classes, with random weights, small enough to edit in milliseconds."""

import zlib

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLQwenImage, FlowMatchEulerDiscreteScheduler, QwenImageTransformer2DModel
from PIL import Image
from safetensors.torch import save_file
from transformers import (
    Qwen2_5_VLForConditionalGeneration,
    Qwen2VLImageProcessor,
    Qwen2VLProcessor,
    Qwen2VLVideoProcessor,
)

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.qwen.lora import LORA_MODULES
from physicedit_diffusers.editing.qwen.transformer import Setting
from physicedit_diffusers.sandbox.wiring import SCHEDULE, control_tokenizer, encoder_config

WIDTH = 32
emulates_fp8 = pytest.mark.skipif(torch.__version__ < "2.14", reason="older CPU kernels have no fp8 row scales")


def relative_error(actual, expected):
    actual, expected = torch.as_tensor(actual).float(), torch.as_tensor(expected).float()
    assert actual.shape == expected.shape
    return float((actual - expected).norm() / expected.norm())


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def photo(size=(96, 64), seed=0):
    """Smooth random colours, which survive JPEG."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def small_tokenizer():
    tokenizer = control_tokenizer()
    tokenizer.add_tokens(["<tool_call>"])
    return tokenizer


def small_transformer(**changes):
    sizes = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16, "joint_attention_dim": WIDTH}
    return QwenImageTransformer2DModel(axes_dims_rope=(4, 6, 6), **sizes | changes)


def small_encoder(tokenizer):
    config = encoder_config(
        tokenizer,
        text={
            "hidden_size": WIDTH,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "initializer_range": 0.25,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [2, 3, 3]},
        },
        vision={
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 2,
            "fullatt_block_indexes": [0],
            "initializer_range": 0.1,
        },
    )
    return Qwen2_5_VLForConditionalGeneration(config)


def save_small_base(folder):
    """It works at an area of 64² pixels."""
    torch.manual_seed(0)
    tokenizer = small_tokenizer()
    PhysicEditPipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(**SCHEDULE),
        vae=AutoencoderKLQwenImage(base_dim=4, num_res_blocks=1),
        text_encoder=small_encoder(tokenizer),
        tokenizer=tokenizer,
        processor=Qwen2VLProcessor(Qwen2VLImageProcessor(), tokenizer, Qwen2VLVideoProcessor()),
        transformer=small_transformer(),
        transition_adapter=None,
        working_resolution=64,
        vision_resolution=64,
    ).save_pretrained(folder)
    return folder


def random_lora(seed, rank=4, key="transformer.{layer}.lora_{side}.weight"):
    generator, layers, weights = seeded(seed), dict(small_transformer().named_modules()), {}
    for name in (f"transformer_blocks.{block}.{module}" for block in range(2) for module in LORA_MODULES):
        for side, shape in (("A", (rank, layers[name].in_features)), ("B", (layers[name].out_features, rank))):
            weights[key.format(layer=name, side=side)] = torch.randn(shape, generator=generator) * 0.1
    return weights


def released_weights(seed=0):
    """In the authors' format, without the teacher."""
    generator = seeded(seed)
    weights = random_lora(seed, key="{layer}.lora_{side}.default.weight")
    for head in ("dino", "vae"):
        for layer, shape in ((0, (3 * WIDTH, WIDTH)), (2, (WIDTH, 3 * WIDTH))):
            name = f"pipe.visual_thinking_adapter.head_{head}.{layer}"
            weights[f"{name}.weight"] = torch.randn(shape, generator=generator) * 0.2
            weights[f"{name}.bias"] = torch.randn(shape[0], generator=generator) * 0.2
    return {key: weight.bfloat16() for key, weight in weights.items()}


def save_released(path, seed=0):
    save_file(released_weights(seed), path)
    return path


def edit(pipe, **changes):
    """The latents of a short, seeded edit."""
    call = {"image": photo(), "prompt": "Melt it", "reasoning": "It drips.", "max_reasoning_tokens": 4}
    return pipe(**call | {"num_inference_steps": 3, "generator": seeded(), "output_type": "latent"} | changes).images


def fill_by_name(pipe):
    """Give the base weights that depend on their names alone, and so on no library's way of drawing them."""
    for model in (pipe.vae, pipe.text_encoder, pipe.transformer):
        for name, weight in model.named_parameters():
            if "lora_" not in name:
                draws = np.random.default_rng(zlib.crc32(name.replace(".base_layer", "").encode()))
                values = torch.from_numpy(draws.standard_normal(weight.shape, np.float32))
                is_norm = weight.squeeze().ndim == 1 and not name.endswith("bias")
                weight.data = 1 + 0.1 * values if is_norm else values * max(weight[0].numel(), 16) ** -0.5
    return pipe


def setting_of(rows, columns, **changes):
    """A source of zeros, and eight steps whose noise level barely falls until the last."""
    sigmas = changes.setdefault("sigmas", [*(0.5 - step / 1000 for step in range(8)), 0])
    source, grids = torch.zeros(1, rows * columns, 4), [(1, rows, columns)] * 2
    fields = {"source_latents": source, "grids": grids, "timesteps": torch.full([len(sigmas) - 1], 500.0)}
    return Setting(**fields | {"guidance": 4, "is_euler": True} | changes)
