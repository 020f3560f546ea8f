"""`fast` skips steps, and mends the path afterwards. The models here are formulas."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, UniPCMultistepScheduler
from hypothesis import given
from hypothesis import strategies as st

from physicedit_diffusers.editing.method.sampling import is_euler
from physicedit_diffusers.editing.speed.forecast import Forecast
from physicedit_diffusers.editing.speed.reuse import NO_REUSE, Reuse, reusing_denoiser
from tests.small_models import relative_error, seeded, setting_of

SKIPPING = Reuse()
NOISE, PICTURE, DRIFT = torch.randn(3, 1, 16, 4, generator=seeded())
falling_levels = st.sets(st.integers(1, 1000), min_size=3, max_size=60).map(
    lambda levels: [*(level / 1000 for level in sorted(levels, reverse=True)), 0]
)


def even_levels(steps):
    return np.linspace(1, 0, steps + 1).tolist()


def gaussian(latents, sigma):
    """The best prediction for pictures that are normal about `PICTURE`, with a deviation of 0.5."""
    signal = 1 - sigma
    return PICTURE + signal / (signal**2 + 4 * sigma**2) * (latents - signal * PICTURE)


def walk(model, sigmas, reuse=SKIPPING, noise=NOISE, **changes):
    """The final latents, and the steps that were computed."""
    computed, latents = [], noise

    def run(latents, conditions, step, plan):
        computed.append(step)
        return [((latents - model(latents, sigmas[step])) / sigmas[step]).to(noise.dtype)]

    denoise = reusing_denoiser(reuse, setting_of(4, 4, sigmas=sigmas, source_latents=noise, **changes), run)
    for step, (sigma, following) in enumerate(pairwise(sigmas)):
        latents = latents + (following - sigma) * denoise(latents, [None], step)
    return latents, computed


@given(falling_levels, st.integers(1, 9))
def test_a_settled_picture_is_reached_within_every_limit(sigmas, most):
    result, computed = walk(lambda *_: PICTURE, sigmas, replace(SKIPPING, max_skipped_steps=most))
    assert relative_error(result, PICTURE) < 1e-4
    assert {0, 1, len(sigmas) - 2} <= set(computed)
    for before, after in pairwise(computed):
        assert after - before == 1 or (after - before <= most + 1 and sigmas[before] - sigmas[after] <= 0.25)


@given(falling_levels, st.data())
def test_mending_lands_on_the_exact_path_of_a_picture_that_drifts_evenly(sigmas, data):
    last = data.draw(st.integers(1, len(sigmas) - 2))
    forecast, exact, latents = Forecast(setting_of(4, 4, sigmas=sigmas)), NOISE, NOISE
    for step, (sigma, following) in enumerate(pairwise(sigmas[: last + 2])):
        true, seen = ((each - PICTURE - sigma * DRIFT) / sigma for each in (exact, latents))
        taken = (
            forecast.learn(step, latents, seen, slice(None)) if step in (0, last) else forecast.expect(step, latents)
        )
        exact = exact + (following - sigma) * (seen if step == last else true)
        latents = latents + (following - sigma) * taken
    assert relative_error(latents, exact) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_comes_far_closer_than_as_many_plain_steps(dtype):
    exact, _ = walk(gaussian, even_levels(40), NO_REUSE)
    result, computed = walk(gaussian, even_levels(40), noise=NOISE.to(dtype))
    fewer, _ = walk(gaussian, even_levels(len(computed)), NO_REUSE)
    assert result.dtype == dtype
    assert len(computed) < 16
    assert relative_error(result.float(), exact) < relative_error(fewer, exact) / 2


def test_the_image_that_keeps_changing_sets_the_pace_of_a_batch():
    def swinging(latents, sigma):
        return PICTURE + torch.tensor([0, np.sin(30 * sigma)]).float()[-len(latents) :, None, None]

    _, calm = walk(lambda *_: PICTURE, even_levels(40))
    _, alone = walk(swinging, even_levels(40))
    assert calm == [0, 1, 8, 15, 22, 29, 36, 39]
    assert len(alone) > 2 * len(calm)
    assert walk(swinging, even_levels(40), noise=NOISE.repeat(2, 1, 1))[1] == alone


@pytest.mark.parametrize("sigmas", [[1, 0.9, 0.75, 0.5, 0], [1, 0.99, 0.98, 0.98, 0.97, 0]], ids=["few", "repeated"])
def test_some_schedules_are_computed_whole(sigmas):
    assert torch.equal(walk(gaussian, sigmas)[0], walk(gaussian, sigmas, NO_REUSE)[0])


def test_only_plain_euler_steps_are_mended_and_others_skip_less():
    others = [FlowMatchEulerDiscreteScheduler(stochastic_sampling=True), UniPCMultistepScheduler()]
    assert list(map(is_euler, [FlowMatchEulerDiscreteScheduler(), *others])) == [True, False, False]
    assert walk(lambda *_: PICTURE, even_levels(40), is_euler=False)[1] == [0, *range(1, 40, 3), 39]
