"""`fast` computes only the tokens that an edit changes."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from physicedit_diffusers.editing.speed.changing import changing_region, changing_tokens
from physicedit_diffusers.editing.speed.fused import fuse
from physicedit_diffusers.editing.speed.memory import Memory
from physicedit_diffusers.editing.speed.reuse import NO_REUSE, Reuse, Reuser
from tests.simulated_gpu import simulated_gpu
from tests.small_models import edit, relative_error, setting_of, small_transformer

REGIONS = Reuse(step_threshold=0, source_interval=3)


def picture(rows, columns, *places, level=1.0):
    planes = torch.zeros(rows, columns, 4)
    for place in places:
        planes[place] = level
    return planes.view(1, -1, 4)


@pytest.fixture(scope="module")
def optimized(load_pipe):
    pipe = load_pipe()
    pipe.optimize(compile=False)
    return pipe


@given(st.integers(4, 80), st.integers(4, 80), st.data())
def test_the_region_is_the_change_and_a_margin(rows, columns, data):
    row, column = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(1, columns - 1))
    region = changing_tokens(setting_of(rows, columns), picture(rows, columns, (row, column - 1), (row, column)), 0.5)
    margin = (max(rows, columns) >= 32) + (max(rows, columns) >= 64)
    near = [[abs(y - row) <= margin >= abs(x - column + 0.5) - 0.5 for x in range(columns)] for y in range(rows)]
    assert region.view(rows, columns).tolist() == near


@pytest.mark.parametrize(
    ("predicted", "changes"),
    [
        (picture(8, 8, slice(7)), {}),
        (picture(8, 8, 3, level=0.1), {}),
        (picture(8, 8, (3, 3)), {}),
        (picture(8, 8, 3), {"grids": [(1, 8, 8), (1, 4, 16)]}),
    ],
    ids=["large", "faint", "one token", "another shape"],
)
def test_an_edit_with_no_clear_region_takes_the_whole_frame(predicted, changes):
    assert changing_tokens(setting_of(8, 8, **changes), predicted, 0.5) is None


def test_the_photo_is_computed_under_the_change_and_a_reference_everywhere():
    setting = setting_of(2, 2, grids=[(1, 2, 2), (1, 1, 3), (1, 2, 2)], source_latents=torch.zeros(1, 7, 4))
    region = changing_region(setting, picture(2, 2, 1), 0.5)
    assert (region.targets.tolist(), region.tokens.tolist()) == ([2, 3], [2, 3, 4, 5, 6, 9, 10])
    assert region.left_out.tolist() == [0, 1, 7, 8]


def passes_of(reuse, setting, pictures):
    """What each computed step is asked for, by a model that predicts these pictures."""
    plans, latents = {}, torch.zeros(1, 64, 4)

    def run(latents, conditions, step, plan):
        plans[step] = plan
        return [
            (latents - pictures(step))[:, plan.region.targets if plan.region else slice(None)] / setting.sigmas[step]
        ]

    reuser = Reuser(reuse, setting, run)
    for step, (sigma, following) in enumerate(pairwise(setting.sigmas)):
        latents = latents + (following - sigma) * reuser(latents, [None], step)
    return plans


def test_a_region_grows_at_a_full_step():
    plans = passes_of(REGIONS, setting_of(8, 8), lambda step: picture(8, 8, (0, slice(2)), *([(5, 5)] if step else [])))
    regions = [plan.region and plan.region.targets.tolist() for plan in plans.values()]
    assert regions == [None, [0, 1], [0, 1], None, [0, 1, 45], [0, 1, 45], None, [0, 1, 45]]


def test_keys_are_stored_and_recalled_only_while_the_noise_level_is_close():
    setting = setting_of(8, 8, sigmas=[1, 0.97, 0.94, 0.8, 0.77, 0.2, 0])
    plans = passes_of(replace(REGIONS, source_interval=9), setting, lambda _: picture(8, 8, 0))
    assert [step for step, plan in plans.items() if plan.region] == [1, 4]
    assert [step for step, plan in plans.items() if not plan.memories] == [2, 5]


@pytest.mark.parametrize("zero_cond_t", [False, True])
@pytest.mark.parametrize("guidance_interval", [1, 2])
def test_recalling_is_exact_but_for_its_8_bits_while_the_input_stands_still(zero_cond_t, guidance_interval):
    torch.manual_seed(0)
    transformer = fuse(small_transformer(zero_cond_t=zero_cond_t))
    config, places = transformer.config, torch.tensor([9, 30])
    latents, source = (torch.randn(2, tokens, config.in_channels) for tokens in (48, 54))
    conditions = [torch.randn(2, length, config.joint_attention_dim) for length in (7, 5)]
    sources = {"source_latents": source, "grids": [(1, 6, 8), (1, 2, 3), (1, 6, 8)]}
    setting = setting_of(6, 8, **sources, masked_tokens=torch.isin(torch.arange(48), places))
    denoise = transformer.denoiser(setting, replace(REGIONS, guidance_interval=guidance_interval))
    with torch.no_grad():
        expected = transformer.denoiser(setting, NO_REUSE)(latents, conditions, 0)[:, places]
        errors = [relative_error(denoise(latents, conditions, step)[:, places], expected) for step in range(8)]
    assert max(errors[0], errors[3], errors[6]) < 1e-6 < errors[1] < 1e-3
    assert max(errors) < 1e-3


def test_a_mask_gives_the_region(optimized):
    mask, lengths = Image.new("L", (96, 64)), []
    mask.paste(255, (0, 0, 24, 8))
    call = {"mask_image": mask, "height": 64, "width": 96, "sigmas": [1, 0.99, 0.98, 0.97, 0.3]}
    optimized.optimize(compile=False)
    expected = edit(optimized, **call)
    optimized.optimize("fast", compile=False, **vars(REGIONS))
    block = optimized.transformer.transformer_blocks[0]
    with block.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0][0].states[1].shape[1])):
        assert relative_error(edit(optimized, **call), expected) < 0.05
    assert lengths == [48, 4, 4, 48, 48]


@pytest.mark.parametrize("mask", [None, Image.new("L", (24, 8), 255).crop((0, 0, 96, 64))], ids=["found", "masked"])
def test_regions_on_the_simulated_gpu_equal_the_cpus(load_pipe, optimized, mask):
    call = {"mask_image": mask, "height": 64, "width": 96, "sigmas": [1, 0.99, 0.3]}
    optimized.optimize("fast", compile=False, **vars(REGIONS))
    expected = edit(optimized, **call)
    with simulated_gpu():
        pipe = load_pipe().to("cuda")
        pipe.optimize("fast", compile=False, **vars(REGIONS))
        assert relative_error(edit(pipe, **call).cpu(), expected) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_head_is_stored_at_its_own_scale(dtype):
    torch.manual_seed(0)
    values = (torch.randn(1, 6, 3, 128) * torch.tensor([0, 1e-3, 1e3])[:, None]).to(dtype)
    memory = Memory()
    memory.store(0, values)
    memory.keep(torch.tensor([3, 5]))
    (recalled,) = memory.extend(0, values[:, :1])
    assert not recalled[:, :, 0].any()
    for head in (1, 2):
        assert relative_error(recalled[:, :, head].float(), values[:, [0, 3, 5], head].float()) < 0.01
