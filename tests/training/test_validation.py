import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.training.run import train
from physicedit_diffusers.training.validation import r_squared, varying_share
from tests.training.runs import clip, open_run, save_clips, save_rows

WATCHED = {"every": 1, "rows": 1, "steps": 1}


@pytest.mark.parametrize(
    ("size", "changes", "resolution"),
    [
        ((64, 32), {}, 45),
        ((200, 100), {}, 64),
        ((64, 32), {"resolution": 32}, 32),
        ((64, 32), {"source_resolution": 96}, 96),
        ((64, 32), {"resolution": 32, "working_resolution": 96}, 96),
    ],
)
def test_the_working_size_follows_the_rows_and_the_settings(configure, tmp_path, size, changes, resolution):
    dataset = save_clips(tmp_path / "data", [size, size, (32, 32)])
    assert open_run(configure(dataset=str(dataset), num_queries=0, **changes)).resolution == resolution


def test_validation_edits_at_the_size_that_the_model_will(configure, tmp_path):
    train(configure(max_steps=1, working_resolution=96, validation=WATCHED | {"feature_rows": 0}))
    assert read_checkpoint(tmp_path / "run/model").resolutions == {"working_resolution": 96}
    assert Image.open(tmp_path / "run/validation/step-00000001-0.jpg").size == (3 * 96, 96)


def test_the_figures_by_hand():
    targets = torch.tensor([[[2.0]], [[4.0]]])
    assert varying_share(targets) == pytest.approx(1 / 10)
    assert varying_share(torch.zeros(2, 1, 1)) == 0
    assert [r_squared(guess, targets) for guess in (targets, torch.full((2, 1, 1), 3.0), targets + 2)] == [1, 0, -3]


def test_held_out_rows_show_whether_the_teacher_has_collapsed(configure, tmp_path, capsys, monkeypatch):
    data = tmp_path / "data"
    held_out = [clip(7, (32, 32)) | {"keyframes": []}, *(clip(number, (32, 32)) for number in (8, 9))]
    (save_rows(data, held_out) / "train.parquet").rename(data / "validation.parquet")
    run = open_run(
        configure(dataset=str(save_clips(data, [(32, 32)] * 2)), validation=WATCHED, trackers=["tensorboard"])
    )
    assert "Row clip-7 cannot be used" in capsys.readouterr().err
    run.accelerator.init_trackers("logs")

    shape, teacher = run.pipe.transition_adapter.query_offset.shape, run.trainer.model.teacher
    monkeypatch.setattr(teacher.structure, "forward", lambda frames, *_, **__: torch.ones(len(frames), *shape))
    monkeypatch.setattr(
        teacher.texture, "forward", lambda frames, *_, **__: torch.eye(2)[:, :1, None].expand(-1, *shape)
    )
    run.validation.run(run.trainer, 32, step=5)
    said = capsys.readouterr().err
    assert "on 2 held-out rows" in said
    assert "The teacher has collapsed: its structure features" in said
    events = EventAccumulator(str(tmp_path / "run/logs")).Reload()
    assert [events.Scalars(f"{name}_varying")[0].value for name in ("structure", "texture")] == [0, 0.5]
    assert events.Scalars("texture_r2")[0].value < 0
