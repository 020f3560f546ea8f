"""Taking a call's edits through the sampling loop, with its progress bar, callback and interruption."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from diffusers import QwenImageEditPlusPipeline, SchedulerMixin

from ..compat import execution_device, reset_cache, set_call_state
from ..method.conditioning import Condition
from ..method.edit import Edit
from ..method.sampling import Generators, Region, Trajectory, is_euler, sample, schedule
from ..qwen.autoencoder import Autoencoder, latent_mask, to_pixels, token_side
from ..qwen.residence import turn_of
from ..qwen.transformer import Denoiser, Setting, token_grids
from .arguments import pad, unpad

StepCallback = Callable[..., dict[str, torch.Tensor] | None]


@dataclass
class Start:
    """What one edit begins its steps with."""

    edit: Edit
    noise: torch.Tensor  # (images, tokens, channels)
    generator: Generators


def starts_of(
    pipeline: QwenImageEditPlusPipeline,
    edits: list[Edit],
    count: int,
    generator: Generators,
    latents: torch.Tensor | None,
) -> list[Start]:
    """Each edit's share of `latents` for its `count` images, or else noise as the parent pipeline draws it."""
    for name, given in (("generator", generator), ("latents", latents)):
        if isinstance(given, list | torch.Tensor) and len(given) != count * len(edits):
            raise ValueError(f"`{name}` has {len(given)} entries for {count * len(edits)} images.")
    starts, dtype, device = [], pipeline.transformer.dtype, execution_device(pipeline)
    for index, edit in enumerate(edits):
        rows, (width, height) = slice(index * count, (index + 1) * count), edit.sources.grid
        shape = (count, height * width // token_side(pipeline.vae) ** 2, pipeline.transformer.config.in_channels)
        share = None if latents is None else latents[rows]
        if share is not None and share.shape != shape:
            raise ValueError(f"`latents` must be packed as (images, {shape[1]}, {shape[2]}).")
        own = generator[rows] if isinstance(generator, list) else generator
        channels = pipeline.latent_channels
        noise, _ = pipeline.prepare_latents(None, count, channels, height, width, dtype, device, own, share)
        starts.append(Start(edit, noise, own))
    return starts


@dataclass
class Stepping:
    """The settings of one call."""

    pipeline: QwenImageEditPlusPipeline
    steps: int
    sigmas: Sequence[float] | None
    guidance: float
    conditions: Callable[[list[torch.Tensor]], list[Condition]]
    denoiser: Callable[[Setting, str], Denoiser]
    callback: StepCallback | None
    callback_inputs: Sequence[str]

    def run(self, starts: list[Start], vae: Autoencoder) -> list[torch.Tensor]:
        """Each edit's final (images, tokens, channels) latents."""
        source_latents = {
            sources: torch.cat([vae.encode(to_pixels([image])) for image in sources.images], dim=1)
            for sources in {start.edit.sources for start in starts}
        }
        # A callback expects the batch in one tensor. Without one, edits go one by one and memory stays flat.
        groups: dict[object, list[tuple[Start, Trajectory]]] = {}
        trajectories = []
        for index, start in enumerate(starts):
            trajectories.append(Trajectory(start.noise, self._conditions(start)))
            groups.setdefault(start.edit.sources.grid if self.callback else index, []).append((start, trajectories[-1]))

        with turn_of(self.pipeline.transformer), self.pipeline.progress_bar(total=self.steps * len(groups)) as progress:
            for group in groups.values():
                loops = [
                    self._loop(start, trajectory, source_latents[start.edit.sources], place)
                    for place, (start, trajectory) in enumerate(group)
                ]
                self._step_together(loops, group, progress.update)
        return [trajectory.latents for trajectory in trajectories]

    def _conditions(self, start: Start) -> list[Condition]:
        return self.conditions([states.to(start.noise) for states in start.edit.branches])

    def _loop(
        self, start: Start, trajectory: Trajectory, source_latents: torch.Tensor, place: int
    ) -> Iterator[torch.Tensor]:
        """The first edit of a group steps the pipeline's own scheduler, where a callback may look."""
        noise, sources = start.noise, start.edit.sources
        own: SchedulerMixin = copy.deepcopy(self.pipeline.scheduler) if place else self.pipeline.scheduler
        scheduler = schedule(own, self.steps, self.sigmas, noise.shape[1], noise.device)
        if sources.mask:
            is_free = latent_mask(self.pipeline.vae, sources.mask.crop(sources.box), sources.grid).to(noise.device)
            trajectory.region = Region(is_free, source_latents[:, -noise.shape[1] :].to(noise), noise)
        sizes = [sources.grid, *(image.size for image in sources.images)]
        setting = Setting(
            source_latents=source_latents.to(noise).expand(len(noise), -1, -1),
            grids=token_grids(sizes, token_side(self.pipeline.vae)),
            timesteps=scheduler.timesteps,
            sigmas=scheduler.sigmas.tolist(),
            guidance=self.guidance,
            is_euler=is_euler(scheduler),
            masked_tokens=trajectory.region.is_free[0].any(dim=1) if trajectory.region else None,
        )
        return sample(trajectory, self.denoiser(setting, str(place or "")), scheduler, start.generator)

    def _step_together(
        self, loops: list[Iterator[torch.Tensor]], group: list[tuple[Start, Trajectory]], on_step: Callable[[], object]
    ) -> None:
        steps = enumerate(zip(*loops, strict=True))
        try:
            while not self.pipeline.interrupt and (taken := next(steps, None)):
                step, (timestep, *_) = taken
                set_call_state(self.pipeline, current_timestep=timestep)
                if self.callback:
                    self._call_back(self.callback, step, group)
                on_step()
        finally:
            loops.clear()  # they hold what `fast` has stored
            set_call_state(self.pipeline, current_timestep=None)
            reset_cache(self.pipeline.transformer)

    def _call_back(self, callback: StepCallback, step: int, group: list[tuple[Start, Trajectory]]) -> None:
        embeds, mask = pad([start.edit.branches[0] for start, _ in group])
        tensors = {"latents": torch.cat([trajectory.latents for _, trajectory in group]), "prompt_embeds": embeds}
        asked = {name: tensors[name] for name in self.callback_inputs}
        returned = asked | (callback(self.pipeline, step, self.pipeline.current_timestep, dict(asked)) or {})

        if "latents" in returned:
            for (_, trajectory), latents in zip(group, returned["latents"].chunk(len(group)), strict=True):
                trajectory.latents = latents
        if "prompt_embeds" in returned:
            rows = unpad(returned["prompt_embeds"], mask if returned["prompt_embeds"].shape == embeds.shape else None)
            for (start, trajectory), states in zip(group, rows, strict=True):
                if not torch.equal(states, start.edit.branches[0]):
                    start.edit.states = states
                    trajectory.conditions = self._conditions(start)
