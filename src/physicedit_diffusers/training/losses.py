"""The trained parts as one module, whose forward gives each sample's losses (equations 3 to 5)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.func import functional_call

from ..editing.method.conditioning import with_transition
from ..editing.qwen.encoder import Sight
from ..editing.qwen.transformer import predict_velocity
from .batches import Sample
from .config import TrainConfig
from .noise import Draws, NoiseSchedule
from .teacher import Resampler, Teacher

Streams = Sequence[torch.Tensor]  # structure and texture, each (batch, K, width)
# Under `handover` the transition loss also pulls the teacher, to what the heads can predict.
HANDOVER_PULL = 0.01


class Losses(nn.Module):
    def __init__(self, pipe: Any, teacher: Teacher | None, config: TrainConfig) -> None:
        super().__init__()
        self.transformer, self.adapter, self.teacher = pipe.transformer, pipe.transition_adapter, teacher
        self.encoder = pipe.encoder()  # no submodule, so that it is neither sharded nor synchronised
        self.device, self.dtype, self.config = pipe.vae.device, pipe.vae.dtype, config
        self.schedule = NoiseSchedule(pipe.scheduler, config.timestep_shift, config.seed)
        self.objective = config.objective
        self.transition_weight = config.transition_weight * (HANDOVER_PULL if self.objective == "handover" else 1)

    def forward(self, batch: list[Sample], progress: float = 0) -> dict[str, torch.Tensor]:
        """The losses `diffusion` and `transition`, and the targets' norms: each of shape (batch,).

        `progress` is the share of the run's steps that are done.
        """
        target, source = self._stack(batch, "target"), self._stack(batch, "source")
        draws = self.schedule.draw([sample.index for sample in batch], target.shape[1:], self.device)
        states, values = self._encode(batch), {}
        if self.teacher is not None:
            span = self.encoder.layout.query_span(self.config.num_queries)
            predictions, targets = self.adapter(states[:, span]), self._targets(batch, source)
            is_handed_over = self.objective == "handover" and progress >= self.config.teacher_share
            if is_handed_over:  # frozen, by a gradient of zero: DDP would wait for one that never comes
                targets = [features.detach() + 0 * features for features in targets]
            values["transition"] = self.transition_loss(predictions, targets, draws.sigma)
            for name, features in zip(("structure_norm", "texture_norm"), targets, strict=True):
                values[name] = features.detach().float().norm(dim=-1).mean(dim=-1)
            shown = self._shown_features(predictions, targets, draws, is_handed_over)
            states = with_transition(states.detach(), span, shown)
        return {"diffusion": self._diffusion_loss(batch, states, target, source, draws)} | values

    def predictions_and_targets(self, batch: list[Sample]) -> tuple[Streams, Streams]:
        """The heads' features and the teacher's, without running the transformer."""
        span = self.encoder.layout.query_span(self.config.num_queries)
        return self.adapter(self._encode(batch)[:, span]), self._targets(batch, self._stack(batch, "source"))

    def transition_loss(self, predictions: Streams, targets: Streams, sigma: torch.Tensor) -> torch.Tensor:
        """Equation 5, as mean squared errors."""
        weight = self.adapter.structure_weight(sigma)
        if self.objective == "released":
            weight = (weight + 0.1) / 1.2
        elif self.objective == "paper":
            targets = [features.detach() for features in targets]
        structure, texture = map(_mean_squared_error, predictions, targets)
        return weight * structure + (1 - weight) * texture

    def _shown_features(
        self, predictions: Streams, targets: Streams, draws: Draws, is_handed_over: bool
    ) -> torch.Tensor:
        """What the transformer sees in place of the queries, and so what the diffusion loss reaches."""
        predicted = self.adapter.mix(*predictions, draws.sigma)
        if self.objective == "released" or is_handed_over:
            return predicted
        sees_prediction = (draws.chance < self.config.predicted_share)[:, None, None]
        return torch.where(sees_prediction, predicted.detach(), self.adapter.mix(*targets, draws.sigma))

    def _diffusion_loss(
        self, batch: list[Sample], states: torch.Tensor, target: torch.Tensor, source: torch.Tensor, draws: Draws
    ) -> torch.Tensor:
        """Flow matching."""
        condition, mask = _pad_right(states, [len(sample.ids) - self.encoder.layout.prefix_length for sample in batch])
        noisy = torch.lerp(target.float(), draws.noise, draws.sigma[:, None, None]).to(self.dtype)
        time = (1000 * draws.sigma).to(self.dtype) / 1000  # rounded as in sampling
        grids = [tuple(grid) for grid in batch[0].features["grids"].tolist()]
        with self._without_autocast():
            velocity = predict_velocity(self.transformer, noisy, source, condition, time, grids, mask)
        error = _mean_squared_error(velocity, draws.noise - target)
        return error * draws.bell_weight if self.objective == "released" else error

    def _encode(self, batch: list[Sample]) -> torch.Tensor:
        sights = [Sight(each.features["sight_grids"], [], features=each.features["sight"]) for each in batch]
        query_offset = self.adapter.query_offset if self.config.num_queries else None
        with self._without_autocast():
            return self.encoder.encode_batch([sample.ids for sample in batch], sights, self.device, query_offset)

    def _targets(self, batch: list[Sample], source: torch.Tensor) -> Streams:
        assert self.teacher is not None
        structure, keyframes = self._stack(batch, "structure"), self._stack(batch, "keyframes")
        return (
            self._target(self.teacher.structure, structure[:, 1:], structure[:, 0]),
            self._target(self.teacher.texture, keyframes, source),
        )

    def _target(self, resampler: Resampler, keyframes: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        if self.objective != "handover":
            return resampler(keyframes, source)
        # In float32, since a small change is the difference of two nearly equal values. FSDP has cast the weights.
        weights = {name: weight.float() for name, weight in resampler.named_parameters()}
        with self._without_autocast():
            return functional_call(resampler, weights, (keyframes.float(), source.float()), {"against_stillness": True})

    def _stack(self, batch: list[Sample], name: str) -> torch.Tensor:
        return torch.stack([sample.features[name].to(self.device) for sample in batch])

    def _without_autocast(self) -> torch.autocast:
        """The base computes as it does in editing. Autocast would raise its norms to float32."""
        return torch.autocast(self.device.type, enabled=False)


def _mean_squared_error(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return (actual.float() - expected.float()).square().mean(dim=(1, 2))


def _pad_right(states: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Move the padding of (batch, tokens, width) rows to their ends: the transformer counts text from its start."""
    if len(set(lengths)) == 1:
        return states, None  # a mask would turn flash kernels off
    steps, ends = torch.arange(max(lengths), device=states.device), torch.tensor(lengths, device=states.device)[:, None]
    origins = (steps - ends) % max(lengths)
    return states.gather(1, origins[..., None].expand_as(states)), steps < ends
