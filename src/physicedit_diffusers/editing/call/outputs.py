"""What a call returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from diffusers.utils import BaseOutput
from PIL import Image
from torch.nn import functional

from ..images.colour import to_srgb
from ..images.filters import as_image, as_planes
from ..images.sizes import Sources
from ..images.transfer import compose_result
from ..method.edit import Edit
from ..method.sampling import check_finite
from ..qwen.autoencoder import Autoencoder

OUTPUT_TYPES = ("pil", "np", "pt", "latent")


@dataclass
class PhysicEditOutput(BaseOutput):
    """The edited images and, for each, the reasoning that it was made with, or `None`."""

    images: Any
    reasoning: list[str | None]


def build_output(
    vae: Autoencoder, edits: list[Edit], latents: list[torch.Tensor], output_type: str, keep_detail: bool
) -> PhysicEditOutput:
    """From each edit's final (images, tokens, channels) latents. Images are decoded one at a time."""
    finals = [(edit, row) for edit, rows in zip(edits, latents, strict=True) for row in rows]
    images = [_finish(vae, row, edit.sources, output_type, keep_detail) for edit, row in finals]
    texts = [edit.reasoning if isinstance(edit.reasoning, str) and edit.reasoning else None for edit, _ in finals]
    return PhysicEditOutput(_gather(images, output_type), texts)


def _finish(
    vae: Autoencoder, latents: torch.Tensor, sources: Sources, output_type: str, keep_detail: bool
) -> Image.Image | np.ndarray | torch.Tensor:
    if output_type == "latent":
        return latents
    (pixels,), size = vae.decode(latents[None], sources.grid), sources.result_size
    check_finite(pixels, "The VAE")
    pixels = (pixels.float() / 2 + 0.5).clamp(0, 1)
    if output_type == "pil" or keep_detail or sources.mask:
        result = compose_result(sources, as_image(255 * pixels.cpu()), keep_detail)
        if output_type == "pil":
            return result
        pixels = as_planes(to_srgb(result)).div_(255).to(pixels.device)  # an array has no place for a profile
    elif pixels.shape[1:] != size[::-1]:
        pixels = functional.interpolate(pixels[None], size[::-1], mode="bicubic", antialias=True)[0].clamp(0, 1)
    return pixels if output_type == "pt" else pixels.permute(1, 2, 0).cpu().numpy()


def _gather(results: list[Any], output_type: str) -> Any:
    """Arrays and tensors of one shape are stacked, as in diffusers; otherwise they stay a list."""
    if output_type == "pil" or len({result.shape for result in results}) > 1:
        return results
    return np.stack(results) if output_type == "np" else torch.stack(results)
