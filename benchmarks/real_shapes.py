"""Qwen-Image-Edit and a PhysicEdit checkpoint at their real widths, with random weights, which time like real ones."""

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKLQwenImage, FlowMatchEulerDiscreteScheduler, QwenImageTransformer2DModel
from transformers import (
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
    Qwen2Tokenizer,
    Qwen2VLImageProcessor,
    Qwen2VLProcessor,
    Qwen2VLVideoProcessor,
)

from physicedit_diffusers import PhysicEditPipeline, TransitionQueryAdapter
from physicedit_diffusers.editing.hub.checkpoint import Checkpoint
from physicedit_diffusers.editing.qwen.lora import LORA_MODULES
from physicedit_diffusers.sandbox.wiring import SCHEDULE, control_tokenizer, encoder_config

FULL_DEPTH = 60
FULL_ENCODER_DEPTH = 28


def random_pipeline(
    depth: int = FULL_DEPTH,
    encoder_depth: int = FULL_ENCODER_DEPTH,
    device: str = "cuda",
    dtype: torch.dtype = torch.bfloat16,
) -> PhysicEditPipeline:
    return PhysicEditPipeline(**random_components(depth, encoder_depth, device, dtype), transition_adapter=None)


def random_components(depth: int, encoder_depth: int, device: str, dtype: torch.dtype) -> dict:
    """The stock base's parts, the same for the same arguments. Its tokenizer has one token a byte."""
    tokenizer = control_tokenizer()
    with init_empty_weights():
        transformer = QwenImageTransformer2DModel(num_layers=depth)
        encoder = Qwen2_5_VLForConditionalGeneration(real_encoder_config(tokenizer, encoder_depth))
    torch.manual_seed(0)
    return {
        "scheduler": FlowMatchEulerDiscreteScheduler(**SCHEDULE),
        "vae": torch.nn.Module.to(AutoencoderKLQwenImage(), device, dtype).eval(),
        "text_encoder": randomise(encoder, device, dtype),
        "tokenizer": tokenizer,
        "processor": Qwen2VLProcessor(Qwen2VLImageProcessor(), tokenizer, Qwen2VLVideoProcessor()),
        "transformer": randomise(transformer, device, dtype),
    }


def random_checkpoint(transformer: QwenImageTransformer2DModel, rank: int = 128) -> Checkpoint:
    torch.manual_seed(1)
    like, depth, lora = transformer.img_in.weight, transformer.config.num_layers, {}
    for name in (f"transformer_blocks.{block}.{module}" for block in range(depth) for module in LORA_MODULES):
        layer = transformer.get_submodule(name)
        for side, shape in (("A", (rank, layer.in_features)), ("B", (layer.out_features, rank))):
            lora[f"transformer.{name}.lora_{side}.weight"] = like.new_empty(shape).normal_(std=0.01)
    with init_empty_weights():
        adapter = TransitionQueryAdapter()
    return Checkpoint(randomise(adapter, like.device, like.dtype), lora, depth)


def randomise(model: torch.nn.Module, device: str | torch.device, dtype: torch.dtype) -> torch.nn.Module:
    """Give a model on the meta device its weights, straight on `device`."""
    pool = torch.randn(2**24 + 1, device=device).to(dtype)  # drawing every number would take minutes on a CPU
    weights = {}
    for name, shape in ((name, weight.shape) for name, weight in model.state_dict().items()):
        weight = torch.empty(shape, device=device, dtype=dtype)
        if len(shape) == 1:
            weight.fill_(0 if name.endswith("bias") else 1)
        else:
            for part in weight.view(-1).split(len(pool) // 2):
                start = int(torch.randint(len(pool) // 2, ()))
                torch.mul(pool[start : start + len(part)], 0.5 * shape[1:].numel() ** -0.5, out=part)
        weights[name] = weight
    model.load_state_dict(weights, assign=True)
    return model.to(device).eval().requires_grad_(False)


def real_encoder_config(tokenizer: Qwen2Tokenizer, depth: int) -> Qwen2_5_VLConfig:
    """Qwen2.5-VL-7B's, with the vision tower shortened in proportion."""
    vision_depth = max(1, depth * 32 // FULL_ENCODER_DEPTH)
    return encoder_config(
        tokenizer,
        text={
            "vocab_size": 152064,
            "hidden_size": 3584,
            "intermediate_size": 18944,
            "num_hidden_layers": depth,
            "num_attention_heads": 28,
            "num_key_value_heads": 4,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
        },
        vision={
            "depth": vision_depth,
            "hidden_size": 1280,
            "intermediate_size": 3420,
            "num_heads": 16,
            "fullatt_block_indexes": list(range(7, vision_depth, 8)),
        },
    )
