"""Pretraining the base, one part after another. A rerun keeps the parts that are finished."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from diffusers import AutoencoderKLQwenImage, FlowMatchEulerDiscreteScheduler, QwenImageTransformer2DModel
from transformers import Qwen2_5_VLForConditionalGeneration, Qwen2VLProcessor

from ...atomic import atomic_path
from ...editing.pipeline import PhysicEditPipeline
from ...editing.qwen.encoder import Encoder
from ...editing.qwen.tokens import PromptLayout
from ..pen import SIDE
from ..wiring import SCHEDULE
from .autoencoder import train_autoencoder
from .language import VISION_SIDE, new_language_model, train_language_model, train_processor
from .transformer import train_transformer


class Steps(NamedTuple):
    autoencoder: int = 4000
    language: int = 3000
    transformer: int = 6000


def pretrain(base: Path, workshop: Path, steps: Steps) -> None:
    """Write the folder `base` in the layout of Qwen-Image-Edit, in bfloat16. Parts wait in `workshop` until then."""

    def part(name: str, kind: Any, train: Callable[[], Any]) -> Any:
        if not (workshop / name).exists():
            torch.manual_seed(0)
            trained = train()
            with atomic_path(workshop / name) as draft:
                trained.save_pretrained(draft)
        return kind.from_pretrained(workshop / name)

    template = PhysicEditPipeline(*[None] * 7).prompt_template_encode
    processor = part("processor", Qwen2VLProcessor, lambda: train_processor(template))

    def encoder(model: Any) -> Encoder:
        return Encoder(model, PromptLayout(processor.tokenizer, template), processor.image_processor, VISION_SIDE)

    def train_text_encoder() -> Any:
        model = new_language_model(processor.tokenizer)
        train_language_model(encoder(model), steps.language)
        return model

    vae = part("vae", AutoencoderKLQwenImage, lambda: train_autoencoder(steps.autoencoder))
    text_encoder = part("text_encoder", Qwen2_5_VLForConditionalGeneration, train_text_encoder)
    transformer = part(
        "transformer",
        QwenImageTransformer2DModel,
        lambda: train_transformer(vae, encoder(text_encoder), steps.transformer),
    )
    for model in (vae, transformer):
        model.register_to_config(_name_or_path=None)
    scheduler = FlowMatchEulerDiscreteScheduler(**SCHEDULE)
    parts = (scheduler, vae, text_encoder, processor.tokenizer, processor, transformer, None)
    with atomic_path(base) as draft:
        PhysicEditPipeline(*parts, SIDE, VISION_SIDE).to(dtype=torch.bfloat16).save_pretrained(draft)
