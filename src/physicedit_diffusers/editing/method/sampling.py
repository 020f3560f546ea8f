"""From noise to the edit."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, SchedulerMixin

from ..compat import imported
from ..qwen.transformer import Denoiser
from .conditioning import Condition

Generators = torch.Generator | list[torch.Generator] | None  # one for all images, or one for each


@dataclass
class Region:
    """Keeps the latents outside a mask on the straight path from their noise to the source."""

    is_free: torch.Tensor  # (1, tokens, channels), like the source
    source: torch.Tensor
    noise: torch.Tensor

    def confine(self, latents: torch.Tensor, sigma: float) -> torch.Tensor:
        return torch.where(self.is_free, latents, torch.lerp(self.source, self.noise, sigma))


@dataclass
class Trajectory:
    """Where one edit stands. A callback may change it between steps."""

    latents: torch.Tensor  # (images, tokens, channels)
    conditions: list[Condition]  # positive, and negative with guidance
    region: Region | None = None


def sample(
    edit: Trajectory, denoise: Denoiser, scheduler: SchedulerMixin, generator: Generators = None
) -> Iterator[torch.Tensor]:
    """Step `edit` from noise to image, yielding each timestep once its step is taken."""
    randomness = {"generator": generator} if "generator" in inspect.signature(scheduler.step).parameters else {}
    for step, timestep in enumerate(scheduler.timesteps):
        # Equation 3: structure features while the noise is high, texture features as it falls.
        conditions = [each.at(timestep / 1000).expand(len(edit.latents), -1, -1) for each in edit.conditions]
        velocity = denoise(edit.latents, conditions, step)
        edit.latents = scheduler.step(velocity.to(edit.latents), timestep, edit.latents, **randomness).prev_sample
        if edit.region:
            edit.latents = edit.region.confine(edit.latents, float(scheduler.sigmas[step + 1]))
        check_finite(edit.latents, f"Step {step + 1}")
        yield timestep


def schedule(
    scheduler: SchedulerMixin, steps: int, sigmas: Sequence[float] | None, tokens: int, device: torch.device
) -> SchedulerMixin:
    """Set the parent pipeline's timesteps for an image of `tokens` tokens, and return the scheduler to step."""
    parent = "diffusers.pipelines.qwenimage.pipeline_qwenimage_edit_plus"
    levels, config = np.linspace(1, 1 / steps, steps) if sigmas is None else np.array(sigmas), scheduler.config
    if len(levels) == 1 and config.get("shift_terminal"):  # stretching one step to end there divides by zero
        scheduler = type(scheduler).from_config(config, shift_terminal=None)
    ramp = {"base_image_seq_len": 256, "max_image_seq_len": 4096, "base_shift": 0.5, "max_shift": 1.15}
    mu = imported(parent, "calculate_shift")(tokens, *(config.get(name, default) for name, default in ramp.items()))
    imported(parent, "retrieve_timesteps")(scheduler, device=device, sigmas=levels, mu=mu)
    scheduler.set_begin_index(0)
    return scheduler


def is_euler(scheduler: SchedulerMixin) -> bool:
    return isinstance(scheduler, FlowMatchEulerDiscreteScheduler) and not scheduler.config.stochastic_sampling


def check_finite(values: torch.Tensor, stage: str) -> None:
    if not values.isfinite().all():
        cause = (
            "This model overflows in float16: load it with dtype=torch.bfloat16."
            if values.dtype == torch.float16
            else "The likely causes are a quantised attention kernel such as SageAttention, float16 in a component, "
            "or damaged weights."
        )
        raise FloatingPointError(f"{stage} gave NaN or infinite values. {cause}")
