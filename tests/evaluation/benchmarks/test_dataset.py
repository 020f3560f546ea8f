import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image

from physicedit_diffusers.data.packing import pack
from physicedit_diffusers.evaluation.benchmarks.dataset import compare
from physicedit_diffusers.evaluation.scores import Scores
from tests.data.examples import PROVENANCE, example
from tests.evaluation.stand_ins import CHANGED, figures, paint, picture, plan

PICTURES = arrays(np.uint8, (3, 3, 3)).map(lambda levels: levels.astype(np.float32) / 255)


def test_errors_inside_and_outside_the_changed_region(tmp_path, dataset):
    def result(case, source):
        return picture((110,) * 3, patch=(175,) * 3) if case.groups[1] == "melting" else source

    scores = figures(paint(plan(tmp_path, "dataset", dataset), result))
    melting, dimming = ([scores[key][group] for key in scores] for group in ("thermal/melting", "optical/dimming"))
    assert melting == pytest.approx([0.25, 25, 20 * math.log10(25.5)], rel=1e-4)
    assert dimming == pytest.approx([1, 100, 100], rel=1e-4)
    assert scores["error_ratio"]["overall"] == pytest.approx(0.625)


def test_a_packed_dataset_is_read(tmp_path):
    pack([example("a"), example("b", domain="optical")], tmp_path / "data", PROVENANCE, workers=1)
    run = paint(plan(tmp_path / "run", "dataset", tmp_path / "data", split="train"))
    assert figures(run)["error_ratio"]["optical/melting"] == 1


def test_a_missing_image_is_counted_and_scores_worst(tmp_path, dataset):
    run = paint(plan(tmp_path, "dataset", dataset), lambda case, source: None if case.id == "LAMP" else source)
    with pytest.raises(ValueError, match="1 of 4 cases have no image and get the worst score, first LAMP"):
        figures(run)
    assert Scores.load(run).metrics["error_ratio"].tallies["LAMP"].figure == pytest.approx(2)


@settings(max_examples=50)
@given(st.tuples(PICTURES, PICTURES, PICTURES))
def test_no_image_scores_worse_than_a_missing_one(pictures):
    source, target, result = pictures
    made, missing = compare(source, target, result), compare(source, target, None)
    assert made.inside <= missing.inside + 1e-3
    assert made.outside_psnr is None or made.outside_psnr >= missing.outside_psnr - 1e-3


def test_a_folder_of_pairs_is_scored_as_the_model_sees_its_pictures(tmp_path, capsys):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    (tmp_path / "pairs").mkdir()
    Image.new("RGBA", (40, 60), 0).save(tmp_path / "pairs/cutout.png")
    picture("white", (60, 40)).save(tmp_path / "pairs/turned.jpg", exif=exif)
    picture("white", (40, 60), patch=(0, 0, 0)).save(tmp_path / "pairs/after.heic", quality=-1)
    rows = ["before;after;instruction", "cutout.png;after.heic;Burn it", "turned.jpg;after.heic;Burn it"]
    (tmp_path / "pairs/metadata.csv").write_text("\n".join([*rows, "gone.png;after.heic;Burn it"]))
    run = plan(tmp_path / "run", "dataset", tmp_path / "pairs", limit=2)
    assert "this is a run on `train`" in capsys.readouterr().err
    scores = figures(paint(run, lambda case, source: source.paste((0, 0, 0), CHANGED) or source))
    assert scores["error_ratio"]["overall"] < 0.02 < 40 < scores["outside_psnr"]["overall"]
    assert "cannot be read" in plan(tmp_path / "run", "dataset", tmp_path / "pairs").cases[2].fault
