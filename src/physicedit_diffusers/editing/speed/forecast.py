"""Steps without the transformer: its predicted picture is carried forward, and the path is mended when it runs again.

This is a predictor-corrector method on the exact sampler's own steps. At the noise level σ, a velocity v predicts the
picture x − σv. Between two computed steps that picture is first extrapolated. Once the second is known, the latents
move to where a straight line between the two pictures would have led them.
"""

import math

import torch

from ..qwen.transformer import Setting

DAMPING = 0.5  # of the last trend; at 1, guidance makes the path swing
ERROR_UNIT = 0.3  # in normalised latents
LONGEST_FALL = 0.25  # of the noise level between computed steps, so a model of few steps computes them all


class Forecast:
    """Of one edit, in float32. Call `expect` or `learn` once for each step, in order."""

    def __init__(self, setting: Setting) -> None:
        self.sigmas, self.mends = setting.sigmas, setting.is_euler
        (images, _, channels), (_, rows, columns) = setting.source_latents.shape, setting.grids[0]
        # What is expected at the coming step.
        self.picture = setting.source_latents.new_zeros(images, rows * columns, channels, dtype=torch.float32)
        self.trend = torch.zeros_like(self.picture)  # its change as the noise level falls by 1
        # For each token since it was computed: how far the level has fallen, and how far a trend of 1 has moved it.
        self.fall = self.picture.new_zeros(rows * columns, 1)
        self.reach = torch.zeros_like(self.fall)
        self.surprise = math.inf  # how wrong the trend proved at the last computed step

    def error(self, computed_step: int, next_computed_step: int) -> float:
        """An estimate of how far the latents stray between the two, in `ERROR_UNIT`."""
        start, end = self.sigmas[computed_step], self.sigmas[next_computed_step]
        if end == 0 or start - end > LONGEST_FALL:
            return math.inf
        # The picture is off in proportion to the fall, and pulls on the latents for the logarithm's change.
        return self.surprise * (start - end) * math.log(start / end) / ERROR_UNIT

    def expect(self, step: int, latents: torch.Tensor) -> torch.Tensor:
        """The velocity to take at a step that is skipped."""
        velocity = (latents - self.picture) / self.sigmas[step]
        self._advance(step)
        return velocity.to(latents.dtype)

    def learn(
        self, step: int, latents: torch.Tensor, computed: torch.Tensor, places: torch.Tensor | slice
    ) -> torch.Tensor:
        """The velocity to take, given the transformer's for the tokens at these places."""
        sigma, next_sigma = self.sigmas[step : step + 2]
        velocity = (latents - self.picture) / sigma
        miss = sigma * (velocity[:, places] - computed)
        velocity[:, places] = computed.float()
        self.picture[:, places] += miss
        if step > 0:
            fall = self.fall[places]
            shift = miss / fall * self.reach[places] * self.mends
            velocity[:, places] -= shift / (sigma - next_sigma)
            self.picture[:, places] += shift
            self.trend[:, places] = DAMPING * (self.trend[:, places] + (miss + shift) / fall)
            self.surprise = _size(miss / fall, latents.shape[1])
        self.fall[places] = self.reach[places] = 0
        self._advance(step)
        return velocity.to(computed.dtype)

    def _advance(self, step: int) -> None:
        """An Euler step takes the latents the share 1 − σ'/σ of their way to the picture."""
        sigma, next_sigma = self.sigmas[step : step + 2]
        self.reach.lerp_(self.fall, 1 - next_sigma / sigma)
        self.fall += sigma - next_sigma
        self.picture += self.trend * (sigma - next_sigma)


def _size(values: torch.Tensor, frame_tokens: int) -> float:
    """Of the worst image. The fourth power over tokens keeps a small edit from vanishing in a large frame."""
    return float(values.square().mean(dim=2).square().sum(dim=1).max() / frame_tokens) ** 0.25
