"""The method's formulas against values worked out by hand."""

import math

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from physicedit_diffusers import TransitionQueryAdapter
from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.editing.method.conditioning import Condition, conditions_of
from physicedit_diffusers.editing.method.sampling import Trajectory, sample, schedule
from physicedit_diffusers.sandbox.wiring import SCHEDULE
from tests.small_models import released_weights, setting_of

CPU = torch.device("cpu")


def constant_heads(mixing="linear"):
    """Structure features of 10 and texture features of 20, whatever the states."""
    adapter = TransitionQueryAdapter(width=1, num_queries=1, mixing=mixing).requires_grad_(False)
    for head, value in ((adapter.structure_head, 10), (adapter.texture_head, 20)):
        head[2].weight.zero_()
        head[2].bias.fill_(value)
    return adapter


@pytest.mark.parametrize("shares", [True, False])
def test_the_negative_branch_takes_the_positive_features_only_where_the_model_says_so(shares):
    torch.manual_seed(0)
    adapter = TransitionQueryAdapter(width=4, num_queries=1, shares_features=shares)
    branches = [torch.randn(5, 4), torch.randn(3, 4)]
    positive, negative = (
        each.at(torch.tensor(0.5))[0] for each in conditions_of(branches, adapter, slice(-2, -1), False)
    )
    assert torch.equal(positive[-2], negative[-2]) == shares
    assert torch.equal(negative[[0, 2]], branches[1][[0, 2]])


@pytest.mark.parametrize(
    ("mixing", "sigma", "expected"),
    [
        ("linear", 1.0, 10),
        ("linear", 0.75, 12.5),
        ("linear", 0.0, 20),
        ("released", 1.0, 10),
        ("released", 0.51, 15),
        ("released", 0.265, 17.5),
        ("released", 0.01, 20),
        ("switch", 0.71, 10),
        ("switch", 0.69, 20),
        ("structure", 0.1, 10),
        ("texture", 0.9, 20),
    ],
)
def test_equation_3_replaces_the_queries_and_nothing_else(mixing, sigma, expected):
    condition = Condition(torch.tensor([[1.0], [2.0], [3.0]]), constant_heads(mixing), slice(-2, -1))
    assert condition.at(torch.tensor(sigma)).flatten().tolist() == pytest.approx([1, expected, 3])


def run(denoise, conditions):
    """Two steps from 1, at noise levels 1 and 0.25."""
    edit = Trajectory(torch.ones(1, 1, 1), conditions)
    scheduler = schedule(FlowMatchEulerDiscreteScheduler(), 2, [1.0, 0.25], 1, CPU)
    return [edit.latents.item() for _ in sample(edit, denoise, scheduler)]


def test_guidance_and_the_euler_step():
    """The velocity is 2 + 4 × (3 − 2) = 6, and the steps are 0.75 and 0.25 long."""
    conditions = [Condition(torch.tensor([[value]]), None, slice(0)) for value in (3.0, 2.0)]
    setting = setting_of(1, 1, guidance=4)
    assert run(lambda latents, given, step: setting.guide(given), conditions) == [1 - 0.75 * 6, 1 - 6]


def test_each_step_mixes_at_its_own_noise_level():
    """The velocities are 10, and 0.25 × 10 + 0.75 × 20."""
    conditions = [Condition(torch.zeros(2, 1), constant_heads(), slice(-2, -1))]
    steps = run(lambda latents, given, step: given[0][:, :1], conditions)
    assert steps == [1 - 0.75 * 10, 1 - 0.75 * 10 - 0.25 * 17.5]


def test_the_schedule_shifts_with_the_image_and_ends_at_its_terminal():
    shift = math.exp(0.5 + 0.4 * (4096 - 256) / (8192 - 256))
    middle, last = shift / (shift + 0.5), shift / (shift + 2)  # 2/3 and 1/3, shifted
    scheduler = schedule(FlowMatchEulerDiscreteScheduler(**SCHEDULE), 3, None, 4096, CPU)
    assert scheduler.sigmas.tolist() == pytest.approx([1, 1 - 0.98 * (1 - middle) / (1 - last), 0.02, 0], abs=1e-6)


def test_the_released_dino_head_is_the_structure_head(small_checkpoint):
    adapter, weights = read_checkpoint(small_checkpoint).adapter, released_weights()
    for head, name in ((adapter.structure_head, "dino"), (adapter.texture_head, "vae")):
        assert torch.equal(head[0].weight, weights[f"pipe.visual_thinking_adapter.head_{name}.0.weight"])
    assert adapter.config.mixing == "released"


def test_the_condition_has_the_authors_form(pipe):
    layout, first = pipe.encoder().layout, len(pipe.tokenizer)
    ids = layout.condition([1], "Melt", "It drips.", 2)[layout.prefix_length :]
    start = ids.index(first)
    before = "<|vision_start|><|image_pad|><|vision_end|>Melt\nmiddle_transition_prompt: It drips.\n"
    assert pipe.tokenizer.decode(ids[:start]) == before
    assert ids[start : start + 4] == [first, first + 2, first + 3, first + 1]
    assert pipe.tokenizer.decode(ids[start + 4 :]) == "<|im_end|><|im_end|>\n<|im_start|>assistant\n"


def test_the_request_asks_for_operations_and_leaves_the_camera_free(pipe):
    request = pipe.tokenizer.decode(pipe.encoder().layout.reasoning_request([1], "Seen from above"))
    assert "operations" in request
    assert "camera" not in request
