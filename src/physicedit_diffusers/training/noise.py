"""The randomness of each sample, which depends on the seed and the sample's index alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

LEVELS = 1000
NOISE_STREAM = 2**32 - 1  # keeps these seeds apart from those of the data's order


@dataclass
class Draws:
    noise: torch.Tensor  # (batch, tokens, channels)
    sigma: torch.Tensor  # (batch,), as are the rest
    bell_weight: torch.Tensor
    chance: torch.Tensor  # uniform in [0, 1)


class NoiseSchedule:
    """Uniform over the steps of the base's own schedule, at a fixed shift."""

    def __init__(self, scheduler: Any, shift: float, seed: int) -> None:
        scheduler = type(scheduler).from_config(scheduler.config)
        scheduler.set_timesteps(sigmas=np.linspace(1, 1 / LEVELS, LEVELS), mu=shift)
        self.seed, self.sigmas = seed, scheduler.sigmas[:LEVELS]
        bell = torch.exp(-2 * (self.sigmas - 0.5) ** 2)
        self.bell_weights = (bell - bell.min()) / (bell - bell.min()).mean()

    def draw(self, indices: Sequence[int], shape: Sequence[int], device: torch.device) -> Draws:
        generators = [np.random.default_rng([self.seed, NOISE_STREAM, index]) for index in indices]
        levels = torch.tensor([generator.integers(LEVELS) for generator in generators])
        chance = torch.tensor([generator.random() for generator in generators])
        noise = torch.from_numpy(np.stack([generator.standard_normal(shape, np.float32) for generator in generators]))
        return Draws(*(part.to(device) for part in (noise, self.sigmas[levels], self.bell_weights[levels], chance)))
