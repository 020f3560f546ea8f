from pathlib import Path
from random import Random

import pytest
import torch

from physicedit_diffusers.sandbox.model import WEIGHTS, load_sandbox
from physicedit_diffusers.sandbox.pretraining.base import Steps, pretrain
from physicedit_diffusers.sandbox.pretraining.language import IMAGE_LENGTHS, read
from physicedit_diffusers.sandbox.pretraining.lessons import random_edit
from physicedit_diffusers.sandbox.pretraining.loop import fit
from physicedit_diffusers.sandbox.retraining import gather_weights, recipe, retrain
from physicedit_diffusers.sandbox.world import series


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_pretraining_makes_a_base_like_the_shipped_one_and_keeps_finished_parts(tmp_path):
    with torch.compiler.set_stance("force_eager"):
        pretrain(tmp_path / "base", tmp_path / "parts", Steps(1, 1, 1))
    pretrain(tmp_path / "again", tmp_path / "parts", Steps(*[10**9] * 3))
    gather_weights(tmp_path / "again", WEIGHTS / "checkpoint", tmp_path / "weights")

    assert files(tmp_path / "weights") == files(WEIGHTS)
    assert not any(str(tmp_path) in path.read_text("utf-8") for path in (tmp_path / "weights").rglob("*.json"))
    (clip,) = series("test", 1)
    pipe = load_sandbox(tmp_path / "weights")
    (image,) = pipe(clip.frame(0), clip.instruction, num_inference_steps=2, max_reasoning_tokens=2).images
    assert image.size == (128, 128)


def test_work_on_the_first_scenes_is_left_alone(tmp_path):
    (tmp_path / "dataset").mkdir()
    with pytest.raises(ValueError, match="another version of the sandbox's scenes"):
        retrain(tmp_path)
    assert files(tmp_path) == {Path("dataset")}


def test_pretraining_reads_a_batch_as_editing_reads_each_row():
    encoder, rng = load_sandbox().encoder(), Random(0)
    edits = [random_edit(rng) for _ in range(3)]
    rows = [encoder.layout.condition(IMAGE_LENGTHS, edit.instruction, edit.reasoning, 0) for edit in edits]
    images = [edit.source.draw() for edit in edits]
    for states, row, image in zip(read(encoder, rows, images), rows, images, strict=True):
        alone = encoder.encode(row, encoder.look([image]), torch.device("cpu"))
        torch.testing.assert_close(states[encoder.layout.prefix_length : len(row)], alone, atol=1e-4, rtol=1e-4)


def test_the_loop_trains_kernels_in_place():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Conv2d(16, 16, 3, padding=1), torch.randn(4, 16, 8, 8)
    fit(layer, lambda: (layer(inputs) - inputs).square().mean(), 150, 0.05, "Identity")
    assert (layer(inputs) - inputs).square().mean() < 0.01


def test_the_recipe_has_the_default_objective_and_describes_the_shipped_model(tmp_path):
    config = recipe(tmp_path / "base", tmp_path / "dataset", tmp_path / "run")
    assert "objective" not in config.model_fields_set
    assert config.num_queries == load_sandbox().transition_adapter.config.num_queries
