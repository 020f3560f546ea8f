"""Training's formulas against values worked out by hand."""

import math

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from physicedit_diffusers.training.config import TeacherConfig
from physicedit_diffusers.training.noise import NoiseSchedule
from physicedit_diffusers.training.optimizer import learning_rate
from physicedit_diffusers.training.teacher import Resampler
from tests.training.runs import first_batches, open_run


@pytest.mark.parametrize(
    ("objective", "expected"), [("paper", 0.75 * 1 + 0.25 * 4), ("released", (0.85 * 1 + 0.35 * 4) / 1.2)]
)
def test_equation_5(configure, objective, expected):
    zeros, model = torch.zeros(1, 4, 32), open_run(configure(objective=objective)).trainer.model
    loss = model.transition_loss([zeros, zeros], [zeros + 1, zeros + 2], torch.tensor([0.75]))
    assert loss.item() == pytest.approx(expected)


def test_the_total_loss_weights_the_transition(configure):
    """The heads are reached by the transition loss alone."""
    gradients = []
    for weight in (1, 3):
        run = open_run(configure(objective="paper", transition_weight=weight))
        run.trainer._accumulate(first_batches(run)[0], 1)
        gradients.append(run.pipe.transition_adapter.texture_head[2].bias.grad)
    assert gradients[0].any()
    assert torch.allclose(gradients[1], 3 * gradients[0], atol=1e-6)


def test_the_teachers_target_is_the_clip_minus_its_source():
    """With a resampler that averages: keyframes of 5 and 7, whose index embeddings are 0 and 2, minus a source of 1."""
    teacher = Resampler(1, positions=2, num_queries=1, output_width=1, config=TeacherConfig(keyframes=2))
    teacher._resample, teacher.projection = lambda tokens: tokens.mean(dim=1, keepdim=True), torch.nn.Identity()
    teacher.keyframe_embedding.weight.data = torch.tensor([[0.0], [2.0]])
    assert teacher(torch.tensor([5.0, 7.0]).view(1, 2, 1, 1), torch.ones(1, 1, 1)).item() == (5 + 9) / 2 - 1


def test_against_stillness_a_clip_in_which_nothing_moves_has_no_features():
    torch.manual_seed(0)
    teacher = Resampler(8, positions=24, num_queries=3, output_width=16, config=TeacherConfig(heads=1, head_width=4))
    source, moving = torch.randn(2, 4, 8), torch.randn(2, 6, 4, 8)
    still = source[:, None].expand_as(moving)
    assert teacher(still, source, against_stillness=True).abs().max() < 1e-3 < teacher(still, source).abs().mean()
    features = teacher(moving, source, against_stillness=True)
    assert torch.allclose(features.square().mean(dim=-1), torch.ones(2, 3), atol=0.01)


def test_noise_levels_are_shifted_and_the_bell_peaks_in_the_middle():
    schedule = NoiseSchedule(FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True), math.log(3), seed=0)
    assert schedule.sigmas[[0, 500, 750]].tolist() == pytest.approx([1, 0.75, 0.5])
    at_one, at_three_quarters, at_half = schedule.bell_weights[[0, 500, 750]].tolist()
    floor = math.exp(-0.5)
    assert (at_one, schedule.bell_weights.mean().item()) == pytest.approx((0, 1))
    assert at_three_quarters / at_half == pytest.approx((math.exp(-0.125) - floor) / (1 - floor), rel=1e-4)


@pytest.mark.parametrize(
    ("decay", "steps", "expected"),
    [("cosine", 5, [0.5, 1, 1, 0.75, 0.25]), ("none", 4, [0.5, 1, 1, 1]), ("linear", 2, [0.5, 1])],
)
def test_learning_rates(configure, decay, steps, expected):
    config = configure(learning_rate=1, warmup_steps=2, decay=decay)
    assert [learning_rate(config, step, steps) for step in range(steps)] == pytest.approx(expected)
