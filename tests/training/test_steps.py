"""A saved step as a model, and steps in the format of release 0.1.0."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.training.config import TrainConfig
from physicedit_diffusers.training.model import own_weights
from physicedit_diffusers.training.run import train
from tests.command_line import run as command
from tests.small_models import edit, photo, relative_error
from tests.training.runs import assert_same, files_in, full_disk, open_run, saved

STEP = "checkpoints/step-00000002"


def as_format_1(step, trained):
    """Only the weights that the run changes, and none of the later keys."""
    weights, state = load_file(step / "weights.safetensors"), json.loads((step / "state.json").read_bytes())
    save_file({name: weights[name].clone() for name in trained}, step / "weights.safetensors")
    kept = {key: state[key] for key in ("step", "position", "identity", "counters")}
    (step / "state.json").write_text(json.dumps(kept | {"format_version": 1}))


def test_a_step_edits_and_exports_as_the_finished_model_does(configure, tmp_path):
    train(configure())
    step, model = tmp_path / "run" / STEP, tmp_path / "run/model"
    assert relative_error(*(edit(PhysicEditPipeline.from_pretrained(each)) for each in (step, model))) < 1e-5

    assert command("export", step, tmp_path / "exported").code == 0
    exported, finished = (
        [data for _, (_, data) in sorted(files_in(f).items())] for f in (tmp_path / "exported", model)
    )
    assert exported == finished

    photo().save(tmp_path / "photo.png")
    options = ("--checkpoint", step, "--steps", 1, "--no-reasoning", "-o", tmp_path / "edit.png")
    assert command("edit", tmp_path / "photo.png", "Fade", *options).code == 0

    for near_miss in (tmp_path / "run", step.parent, step / "weights.safetensors"):
        assert command("export", near_miss, tmp_path / "none", "--compact").err.strip().endswith(f"{step}.")


@pytest.mark.parametrize("variant", ["paper", "plain", "fixed queries", "continued with fixed queries"])
def test_a_step_of_format_1_edits_and_resumes(configure, tmp_path, variant):
    changes = {"paper": {}, "plain": {"num_queries": 0}}.get(variant, {"objective": "released"})
    if variant.startswith("continued"):
        train(configure("first", max_steps=1))
        changes["start_from"] = str(tmp_path / "first/checkpoints/step-00000001")
    run = open_run(configure(**changes))
    run.advance()
    old = shutil.copytree(tmp_path / "run", tmp_path / "old")
    as_format_1(old / STEP, run.trainer.parameters())
    loaded = PhysicEditPipeline.from_pretrained(old / STEP)
    assert relative_error(edit(loaded), edit(run.pipe)) < 1e-5
    assert torch.equal(*(pipe.transition_adapter.query_offset.flatten() for pipe in (loaded, run.pipe)))

    if variant == "paper":
        for output in ("run", "old"):
            train(configure(output, max_steps=3))
        assert_same(saved(old), saved(tmp_path / "run"))


def test_a_run_resumes_after_the_step_that_it_started_from_is_gone(configure, settings, tmp_path):
    train(configure("first", rank=2))
    recipe = {key: value for key, value in settings.items() if key != "rank"} | {"objective": "released"}
    config = TrainConfig(**recipe, output=tmp_path / "run", start_from=str(tmp_path / "first" / STEP))
    train(config)
    shutil.rmtree(tmp_path / "first")
    assert_same(own_weights(open_run(config).trainer.model), saved(tmp_path / "run"))


def test_a_run_begun_with_a_global_batch_of_1_keeps_it_under_the_papers_recipe(configure, settings, tmp_path):
    train(configure(batch_size=1, max_steps=1))
    recipe = {key: value for key, value in settings.items() if key != "batch_size"} | {"min_global_batch": 4}
    runs = [open_run(TrainConfig(**recipe, output=tmp_path / output)) for output in ("run", "new")]
    assert [(run.progress.step, run.trainer.global_batch) for run in runs] == [(1, 1), (0, 4)]


def test_a_checkpoints_working_size_goes_with_it(load_pipe, small_checkpoint, configure, tmp_path):
    train(configure(max_steps=1))
    pipe = load_pipe()
    pipe.load_physicedit(tmp_path / "run/model")
    assert pipe.prepare_sources([photo((200, 200))]).grid == (32, 32)
    pipe.load_physicedit(small_checkpoint)
    assert pipe.prepare_sources([photo((200, 200))]).grid == (64, 64)


def test_a_full_disk_leaves_a_saved_pipeline_whole(pipe, small_base, tmp_path):
    pipe.save_pretrained(tmp_path, base=str(small_base))
    before = files_in(tmp_path)
    with full_disk(), pytest.raises(OSError, match="cannot be written to"):
        pipe.save_pretrained(tmp_path, base=str(small_base))
    assert files_in(tmp_path) == before
