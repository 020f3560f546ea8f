"""Calling diffusers' transformer, in editing and in training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import QwenImageTransformer2DModel

from ..images.sizes import Size

TokenGrid = tuple[int, int, int]  # frames, rows, columns
# From noisy latents, each guidance branch's condition and the step's index to the guided velocity.
Denoiser = Callable[[torch.Tensor, list[torch.Tensor], int], torch.Tensor]


@dataclass(frozen=True)
class Setting:
    """What stays the same over the steps of one edit."""

    source_latents: torch.Tensor  # (images, source tokens, channels)
    grids: list[TokenGrid]  # the target's, then each source's
    timesteps: torch.Tensor  # from 1000 down
    sigmas: list[float]
    guidance: float
    is_euler: bool  # a step adds the velocity times its change of the noise level, and nothing else
    masked_tokens: torch.Tensor | None = None  # (tokens,) flags of the target's that a mask lets change

    def model_time(self, dtype: torch.dtype) -> torch.Tensor:
        """Rounded before the division, as the model has always seen it."""
        return self.timesteps.to(dtype) / 1000

    def guide(self, velocities: Sequence[torch.Tensor]) -> torch.Tensor:
        """From the positive branch's and any negative one's, without the parent's rescaling, as the authors sample."""
        positive, *negative = velocities
        return negative[0] + self.guidance * (positive - negative[0]) if negative else positive


def token_grids(sizes: Sequence[Size], token_side: int) -> list[TokenGrid]:
    return [(1, height // token_side, width // token_side) for width, height in sizes]


def predict_velocity(
    transformer: QwenImageTransformer2DModel,
    latents: torch.Tensor,
    source_latents: torch.Tensor,
    condition: torch.Tensor,
    sigma: torch.Tensor,
    grids: list[TokenGrid],
    mask: torch.Tensor | None = None,
    attention_kwargs: dict[str, Any] | None = None,
) -> torch.Tensor:
    """The (batch, tokens, channels) velocity of `latents` at (batch,) noise levels."""
    output = transformer(
        hidden_states=torch.cat([latents, source_latents], dim=1),
        encoder_hidden_states=condition,
        encoder_hidden_states_mask=mask,
        timestep=sigma,
        img_shapes=[grids] * len(latents),
        attention_kwargs=attention_kwargs,
        return_dict=False,
    )[0]
    return output[:, : latents.shape[1]]


def plain_denoiser(
    transformer: QwenImageTransformer2DModel, setting: Setting, name: str, attention_kwargs: dict[str, Any] | None
) -> Denoiser:
    """One forward for each branch: padding them into a batch would turn flash kernels off.

    `name` keeps apart what diffusers' caches store for edits that step together.
    """

    def denoise(latents: torch.Tensor, conditions: list[torch.Tensor], step: int) -> torch.Tensor:
        sigma = setting.model_time(latents.dtype)[step].expand(len(latents))
        progress = {"step_index": step, "sigma": setting.sigmas[step], "num_inference_steps": len(setting.timesteps)}
        velocities = []
        for branch, condition in zip(("cond", "uncond"), conditions, strict=False):
            inputs = (latents, setting.source_latents, condition, sigma, setting.grids)
            with transformer.cache_context(branch + name, timestep=setting.timesteps[step], **progress):
                velocities.append(predict_velocity(transformer, *inputs, attention_kwargs=attention_kwargs))
        return setting.guide(velocities)

    return denoise
