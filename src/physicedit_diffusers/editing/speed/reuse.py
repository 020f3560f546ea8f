"""What `fast` computes at each step of an edit, and what it reuses instead. Each kind of reuse changes the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import filterfalse, pairwise

import torch

from ..qwen.transformer import Denoiser, Setting
from .changing import TokenRegion, changing_region
from .forecast import Forecast
from .memory import Memory

FRESH = 0.04  # keys, values and guidance serve until the noise level has fallen by this much
MOST_SKIPPED_UNMENDED = 2  # in a row, under a scheduler whose path cannot be mended


@dataclass(frozen=True)
class Reuse:
    """The settings of `fast`. Intervals count computed steps; 1 turns that reuse off."""

    step_threshold: float = 0.25  # steps are skipped while the estimated error is below this; 0 turns it off
    max_skipped_steps: int = 6  # in a row
    source_interval: int = 1  # between full steps; the others compute a region and recall the rest
    region_threshold: float = 0.2  # how far a token of that region is from the source; 0 takes the whole frame
    guidance_interval: int = 1  # between runs of the negative branch, in the second half of the steps
    warmup_steps: int = 1  # that reuse nothing

    def __post_init__(self) -> None:
        for name, value in ((field.name, getattr(self, field.name)) for field in fields(self)):
            if value < (least := 0 if name.endswith(("_threshold", "warmup_steps")) else 1):
                raise ValueError(f"`{name}` must be at least {least}, not {value}.")


NO_REUSE = Reuse(step_threshold=0)


@dataclass(frozen=True)
class Pass:
    """What the transformer computes at one step."""

    memories: Sequence[Memory] = ()  # none, or one for each branch
    region: TokenRegion | None = None  # it is computed against the memories; without one they are filled


# Like a `Denoiser`, but to each branch's velocity of the target's computed tokens.
RunPass = Callable[[torch.Tensor, list[torch.Tensor], int, Pass], list[torch.Tensor]]


@dataclass
class Kept[Value]:
    """What a full step leaves to those that follow it closely."""

    value: Value
    step: int
    uses_left: int


class Reuser:
    """The `Denoiser` of one edit under `fast`."""

    def __init__(self, reuse: Reuse, setting: Setting, run: RunPass) -> None:
        self.reuse, self.setting, self.run = reuse, setting, run
        self.forecast = Forecast(setting)
        self.computed_step = 0  # the last one
        self.partial_pass: Kept[Pass] | None = None
        self.guidance: Kept[torch.Tensor] | None = None  # what it adds to the positive branch's velocity

    def __call__(self, latents: torch.Tensor, conditions: list[torch.Tensor], step: int) -> torch.Tensor:
        if self._skips(step):
            return self.forecast.expect(step, latents)
        self.computed_step = step
        plan, guidance = self._take(self.partial_pass, step), self._take(self.guidance, step)
        if plan is None:
            self.partial_pass = None  # to free its memories
            is_storing = guidance is None and self._is_worth_storing(step)
            plan = Pass([Memory() for _ in conditions] if is_storing else ())

        places = plan.region.targets if plan.region else slice(None)
        velocities = self.run(latents, conditions if guidance is None else conditions[:1], step, plan)
        velocity = self.setting.guide(velocities) if guidance is None else velocities[0] + guidance[:, places]
        if plan.region is None and guidance is None:
            self._keep_guidance(velocity, velocities[0], step)
            if plan.memories:
                self._keep_for_region(plan.memories, latents - self.setting.sigmas[step] * velocity, step)
        return self.forecast.learn(step, latents, velocity, places)

    def _skips(self, step: int) -> bool:
        """Whether the forecast can still be trusted at this step."""
        most = self.reuse.max_skipped_steps
        most = most if self.setting.is_euler else min(most, MOST_SKIPPED_UNMENDED)
        is_allowed = self.reuse.warmup_steps <= step <= self.computed_step + most
        return is_allowed and self.forecast.error(self.computed_step, step + 1) < self.reuse.step_threshold

    def _take[Value](self, kept: Kept[Value] | None, step: int) -> Value | None:
        if kept is None or not kept.uses_left or not self._is_fresh(kept.step, step):
            return None
        kept.uses_left -= 1
        return kept.value

    def _is_fresh(self, kept_at: int, step: int) -> bool:
        return step >= self.reuse.warmup_steps and self.setting.sigmas[kept_at] - self.setting.sigmas[step] <= FRESH

    def _is_worth_storing(self, step: int) -> bool:
        """Whether the next computed step looks close enough to recall this one."""
        if self.reuse.source_interval == 1 or not self.reuse.region_threshold:
            return False
        following = next(filterfalse(self._skips, range(step + 1, len(self.setting.timesteps))), None)
        return following is not None and self._is_fresh(step, following)

    def _keep_guidance(self, guided: torch.Tensor, positive: torch.Tensor, step: int) -> None:
        is_next_late = 2 * (step + 1) >= len(self.setting.timesteps)
        if self.reuse.guidance_interval > 1 and is_next_late:
            self.guidance = Kept(guided - positive, step, self.reuse.guidance_interval - 1)

    def _keep_for_region(self, memories: Sequence[Memory], predicted: torch.Tensor, step: int) -> None:
        if region := changing_region(self.setting, predicted, self.reuse.region_threshold):
            for memory in memories:
                memory.keep(region.left_out)
            self.partial_pass = Kept(Pass(memories, region), step, self.reuse.source_interval - 1)


def reusing_denoiser(reuse: Reuse, setting: Setting, run: RunPass) -> Denoiser:
    """A forecast needs a noise level that falls at each step."""
    if reuse != NO_REUSE and all(before > after for before, after in pairwise(setting.sigmas)):
        return Reuser(reuse, setting, run)
    return lambda latents, conditions, step: setting.guide(run(latents, conditions, step, Pass()))
