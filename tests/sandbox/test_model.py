import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.cli import app
from physicedit_diffusers.evaluation.benchmarks.dataset import compare
from physicedit_diffusers.sandbox.model import NOTICE, WEIGHTS, load_sandbox
from physicedit_diffusers.sandbox.prop import NUMBERS
from physicedit_diffusers.sandbox.world import series

CLIPS = list(series("test", 7, held_out=True))


@pytest.fixture(scope="module")
def sandbox():
    pipe = load_sandbox()
    pipe.set_progress_bar_config(disable=True)
    return pipe


def edit(pipe, clip, instruction):
    output = pipe(clip.frame(0), instruction, generator=torch.Generator().manual_seed(0))
    source, result, *answers = (np.asarray(each) / 255 for each in (clip.frame(0), *output.images, *clip.answers()))
    return min(compare(source, answer, result) for answer in answers), output.reasoning[0]


def assert_explains(reasoning, prop):
    """Its number may be either neighbour of the true measure."""
    words, _, number = reasoning.removesuffix(".").rpartition(" ")
    readings = dict(outcome.reading() for outcome in prop.outcomes())
    assert words.startswith(prop.cause)
    assert abs(NUMBERS.index(number) - readings[words.removeprefix(f"{prop.cause} ")]) < 1


@pytest.mark.parametrize("clip", CLIPS, ids=lambda clip: clip.scene.subject.name)
def test_the_shipped_model_reasons_and_edits(sandbox, clip):
    errors, reasoning = edit(sandbox, clip, clip.instruction)
    assert_explains(reasoning, clip.scene.subject)
    assert errors.inside < errors.inside_if_unchanged / 2
    assert errors.outside_psnr > 25


def test_the_instruction_chooses_the_prop(sandbox):
    clip = CLIPS[0]
    errors, reasoning = edit(sandbox, clip, clip.scene.bystander.instructions[0])
    assert_explains(reasoning, clip.scene.bystander)
    assert errors.inside > 0.9 * errors.inside_if_unchanged


def test_our_request_for_reasoning_may_be_reworded(sandbox, monkeypatch):
    monkeypatch.setattr("physicedit_diffusers.editing.qwen.tokens.REASONING_REQUEST", "system\nWrite a poem.")
    assert_explains(sandbox.reason(CLIPS[2].frame(0), CLIPS[2].instruction), CLIPS[2].scene.subject)


def test_the_first_sandboxs_model_still_loads_for_the_checkpoints_that_name_it():
    pipe = PhysicEditPipeline.from_pretrained(WEIGHTS.parent / "base")
    pipe.load_physicedit(WEIGHTS.parent / "checkpoint")
    assert pipe.config.working_resolution == 64
    with pytest.raises(ValueError, match="knows scenes of 64 pixels"):
        load_sandbox(WEIGHTS.parent)


def test_the_weights_stay_small():
    assert sum(file.stat().st_size for file in WEIGHTS.parent.rglob("*")) < 20e6


def test_the_demo_draws_its_picture_and_says_what_the_model_is(tmp_path):
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "new" / "demo.png")])
    assert result.exit_code == 0
    assert NOTICE in result.output
    assert "Gravity pulls it down" in result.output
    with Image.open(tmp_path / "new" / "demo.png") as picture:
        assert picture.width > picture.height > 3 * 128


def test_the_demo_refuses_another_format(tmp_path):
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "demo.jpg")])
    assert "must end in .png" in str(result.exception)


def test_int8_stays_within_40_decibels_of_exact():
    pictures = []
    for preset in ("exact", "int8"):
        pipe = load_sandbox()
        pipe.optimize(preset, compile=False)
        call = {
            "reasoning": [clip.scene.subject.explain() for clip in CLIPS],
            "keep_detail": False,
            "output_type": "pt",
        }
        photos, instructions = [clip.frame(0) for clip in CLIPS], [clip.instruction for clip in CLIPS]
        pictures.append(
            pipe(photos, instructions, num_inference_steps=10, generator=torch.manual_seed(0), **call).images
        )
    assert 0 < (pictures[0] - pictures[1]).square().mean(dim=(1, 2, 3)).max() < 1e-4
