"""Loading the base, and adding the trained parts to it."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint as recompute

from ..editing.hub.checkpoint import Checkpoint, check_shapes
from ..editing.hub.steps import VARIANT_KEYS, adapter_settings
from ..editing.method.adapter import TransitionQueryAdapter
from ..editing.pipeline import PhysicEditPipeline
from .attention import JointAttention
from .config import TrainConfig
from .lora import add_lora, lora_weights
from .losses import Losses
from .teacher import Teacher

logger = logging.getLogger(__name__)


def load_base(config: TrainConfig, dtype: torch.dtype) -> Any:
    """The weights stay mapped from their files, in pages that all processes share, until they move to a device."""
    pipe = PhysicEditPipeline.from_pretrained(config.base, dtype=dtype)
    if pipe.transition_adapter is not None:
        raise ValueError(f"{config.base} is a trained model. Give it as `start_from`, and its own base as `base`.")
    return pipe


def build_model(pipe: Any, structure_encoder: Any | None, config: TrainConfig, device: torch.device) -> Losses:
    """Freeze the base, and add a new LoRA, adapter and teacher."""
    layout, embeddings = pipe.encoder().layout, pipe.text_encoder.get_input_embeddings()
    room = embeddings.num_embeddings - layout.first_spare_row - 2
    if config.num_queries > max(room, 0):
        raise ValueError(f"`num_queries` is {config.num_queries}, and this base has spare embeddings for {room}.")
    pipe.text_encoder.lm_head = torch.nn.Identity()  # training writes no text
    for model in (pipe.vae, pipe.text_encoder, pipe.transformer):
        model.requires_grad_(False)
    if config.quantize:
        from .quantization import quantize_base

        quantize_base(pipe, device)
    else:
        pipe.text_encoder.to(device)
    for model in filter(None, (pipe.vae, structure_encoder)):
        model.to(device)  # accelerate moves or shards the transformer

    torch.manual_seed(config.seed)
    transformer, width = pipe.transformer, embeddings.embedding_dim
    transformer.set_attn_processor(JointAttention())
    add_lora(transformer, config.rank)
    adapter = TransitionQueryAdapter(width=width, **adapter_settings(config.model_dump()))
    adapter.query_offset.requires_grad_(config.num_queries > 0 and config.objective != "released")
    pipe.register_modules(transition_adapter=adapter)
    teacher = None
    if structure_encoder is not None:
        widths = structure_encoder.config.hidden_size, transformer.config.in_channels
        teacher = Teacher(*widths, config.num_queries, width, config.teacher)

    _recompute_blocks(transformer, config.gradient_checkpointing)
    if config.compile:
        transformer.compile_repeated_blocks(dynamic=True)
    return Losses(pipe, teacher, config)


def variant_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """The config values that a checkpoint was trained with."""
    variant = {key: checkpoint.adapter.config[key] for key in VARIANT_KEYS}
    ranks = [len(weight) for key, weight in checkpoint.lora.items() if ".lora_A" in key]
    return variant | {"rank": ranks[0]} if ranks else variant


def start_from(model: Losses, checkpoint: Checkpoint, origin: str) -> None:
    """Take over the parts that both have."""
    if checkpoint.compact:
        raise ValueError(
            f"{origin} is a compact model, whose LoRA is merged. Start from the model that it was made of."
        )
    checkpoint.check_fits(model.transformer)
    parts = [(lora_weights(model.transformer), checkpoint.lora)] if checkpoint.lora else []
    if model.teacher is not None and checkpoint.adapter.config.num_queries:
        parts.append((model.adapter.state_dict(), checkpoint.adapter.state_dict()))
        if checkpoint.teacher:
            parts.append((model.teacher.state_dict(), checkpoint.teacher))
        else:
            logger.warning("%s holds no teacher, so a new one starts from random weights.", origin)
    for own, given in parts:
        try:
            check_shapes(given, {key: tuple(weight.shape) for key, weight in own.items()}, Path(origin))
        except ValueError as error:
            raise ValueError(f"{error} Check `rank`, `num_queries` and `teacher` against it.") from error
        for key, weight in own.items():
            weight.detach().copy_(given[key])


def own_weights(model: Losses) -> dict[str, Any]:
    """All that a model adds to its base, whether this run changes it or not."""
    return {name: w for name, w in model.named_parameters() if ".lora_" in name or not name.startswith("transformer.")}


def _recompute_blocks(transformer: Any, share: float) -> None:
    """Gradient checkpointing for this share of the blocks, from the first on."""
    blocks = transformer.transformer_blocks
    recomputed = set(blocks[: round(share * len(blocks))])

    def run(block: Any, *inputs: Any) -> Any:
        return recompute(block, *inputs, use_reentrant=False) if block in recomputed else block(*inputs)

    transformer.enable_gradient_checkpointing(run)
