import json
import os
import signal
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock

from physicedit_diffusers.editing.hub.contents import STEP_FORMAT
from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.training.config import TrainConfig
from physicedit_diffusers.training.model import own_weights
from physicedit_diffusers.training.plan import with_accumulation
from physicedit_diffusers.training.run import train
from tests.training.runs import assert_same, files_in, full_disk, open_run, save_clips, saved


def steps_in(output):
    return [int(path.name.removeprefix("step-")) for path in sorted((output / "checkpoints").iterdir())]


@pytest.mark.parametrize("optimizer_bits", [32, 8])
def test_sigterm_saves_and_the_rerun_ends_like_an_unbroken_run(configure, tmp_path, optimizer_bits):
    recipe = {"max_steps": 5, "warmup_steps": 3, "decay": "cosine", "optimizer_bits": optimizer_bits}
    train(configure("unbroken", **recipe))
    run = open_run(configure(**recipe))
    run.pipe.transformer.register_forward_hook(lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    assert not run.advance()
    assert steps_in(tmp_path / "run") == [1]
    assert train(configure(**recipe))
    for name in ("weights", "optimizer"):
        assert_same(saved(tmp_path / "run", name), saved(tmp_path / "unbroken", name))
    assert any(moment.dtype == torch.uint8 for moment in saved(tmp_path / "run", "optimizer").values()) == (
        optimizer_bits == 8
    )


def test_checkpoints_are_pruned_and_hold_no_pickle(configure, tmp_path):
    train(configure(max_steps=3, save_every=1))
    assert steps_in(tmp_path / "run") == [2, 3]
    assert {path.suffix for path in tmp_path.glob("run/checkpoints/*/*")} == {".json", ".safetensors"}


def test_a_full_disk_leaves_the_last_checkpoint_and_the_model(configure, tmp_path):
    train(configure(max_steps=1, keep_checkpoints=1))
    before, run = files_in(tmp_path / "run"), open_run(configure(keep_checkpoints=1, cache=tmp_path / "cache"))
    with full_disk(), pytest.raises(OSError, match=r"Step 2 could not be saved.*resumes from step-00000001"):
        run.advance()
    assert files_in(tmp_path / "run") == before
    assert steps_in(tmp_path / "run") == [1]

    open_run(configure()).advance()
    with full_disk(), pytest.raises(OSError, match=r"model could not be written.*safe in .*step-00000002"):
        train(configure())
    assert before.items() <= files_in(tmp_path / "run").items()
    assert not list(tmp_path.rglob("*.partial"))


def test_a_disk_with_no_room_for_a_checkpoint_is_refused_before_the_first_step(configure, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ValueError, match="A checkpoint needs"):
        open_run(configure())


def test_a_finished_run_is_left_alone_and_a_longer_one_keeps_the_earlier_model(configure, tmp_path, monkeypatch):
    train(configure(max_steps=1))
    (tmp_path / "run/model/README.md").write_text("My notes")
    before = files_in(tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.delattr("physicedit_diffusers.training.run.load_base")
        assert train(configure(max_steps=1, trackers=["tensorboard"]))
    assert files_in(tmp_path / "run") == before

    train(configure())
    assert (tmp_path / "run/earlier-model-1/README.md").read_text() == "My notes"
    assert_same(*(read_checkpoint(tmp_path / "run" / name).lora for name in ("model", "checkpoints/step-00000002")))


@pytest.mark.parametrize(
    ("given", "processes", "begun_with", "accumulation"),
    [
        ({}, 1, None, 4),
        ({}, 2, None, 2),
        ({}, 16, None, 1),
        ({"batch_size": 2}, 1, None, 1),
        ({"batch_size": 2, "min_global_batch": 16}, 2, None, 4),
        ({"min_global_batch": 4, "accumulation": 1}, 1, None, 1),
        ({"min_global_batch": 4}, 1, 1, 1),
        ({}, 2, 16, 8),
    ],
)
def test_accumulation_reaches_the_global_batch(given, processes, begun_with, accumulation):
    config = TrainConfig(dataset="d", output="o", **given)
    assert with_accumulation(config, processes, begun_with).accumulation == accumulation


def test_a_non_finite_loss_stops_before_the_step(configure, tmp_path):
    train(configure(max_steps=1))
    run = open_run(configure(save_every=1))
    run.pipe.transformer.proj_out.bias.fill_(torch.nan)
    with pytest.raises(ValueError, match="Step 2 gave NaN or infinity for `diffusion`"):
        run.advance()
    assert steps_in(tmp_path / "run") == [1]
    assert_same(own_weights(run.trainer.model), saved(tmp_path / "run"))


def test_what_must_not_resume_is_refused(configure, tmp_path):
    dataset = str(save_clips(tmp_path / "data", [(32, 32)] * 2))
    train(configure(dataset=dataset))

    def refuses(message, **changes):
        with pytest.raises(ValueError, match=message):
            train(configure(dataset=dataset, **changes))

    refuses("`learning_rate` was 0.001 and is 0.1", learning_rate=0.1)
    refuses("`global batch` was 2 and is 4", accumulation=2)
    refuses("at step 2, past the 1", max_steps=1)
    with FileLock(tmp_path / "run/.lock"):
        refuses("Another run")
    assert train(configure(dataset=dataset, batch_size=1, accumulation=2, workers=1, max_steps=3))

    newest = tmp_path / "run/checkpoints/step-00000003"
    (newest / "optimizer.safetensors").write_bytes(b"")
    refuses("step-00000003 is damaged.*Delete it", max_steps=4)
    save_clips(tmp_path / "data", [(32, 32)] * 3)
    refuses("`data` was 2 rows")
    (newest / "state.json").write_text(json.dumps({"format_version": STEP_FORMAT + 1}))
    refuses("Upgrade")
    (tmp_path / "run/checkpoints").rename(tmp_path / "away")
    refuses("holds a model but no checkpoint")
