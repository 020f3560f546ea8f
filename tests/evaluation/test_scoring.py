"""Scores add up, and always belong to the images that a run has now."""

import json
import shutil
from pathlib import Path

import pytest

from physicedit_diffusers.evaluation.report.comparison import Comparison
from physicedit_diffusers.evaluation.report.findings import caveats
from physicedit_diffusers.evaluation.run import Run
from physicedit_diffusers.evaluation.scores import Scores
from tests.command_line import run as physicedit
from tests.evaluation.stand_ins import (
    PICABENCH_ROWS,
    command,
    figures,
    judge,
    paint,
    picture,
    plan,
    write_file,
    write_kris,
    write_picabench,
    write_table,
)


@pytest.fixture
def run(tmp_path, picabench):
    return paint(plan(tmp_path / "run", "picabench", picabench))


def test_scores_add_up_and_a_new_headline_is_announced(run, tmp_path, picabench):
    assert "Consistency rewards not editing" in physicedit("eval", "score", run.folder).err
    judge([run], model="first")
    first = figures(run)
    for parent, colour in (("a", "red"), ("b", "blue")):
        other = paint(plan(tmp_path / parent / "exact", "picabench", picabench), lambda *_, c=colour: picture(c))
        assert physicedit("eval", "score", run.folder, "--against", other.folder).err == ""
    judge([run], lambda request: {"observation": "", "answer": "No"}, "second")

    scores = figures(run)
    assert next(iter(scores)) == "built_in"
    assert scores["built_in:first"] == first["built_in"] != scores["built_in"]
    assert sum(key.startswith("closeness") for key in scores) == 2
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPENAI_API_KEY", raising=False)
        said = physicedit("eval", "score", run.folder, "--judge", "first").err
    assert "now “Accuracy (built-in judge)” by first. It was “Accuracy (built-in judge)” by second" in said
    assert [key for key in figures(run) if key.startswith("built_in:")] == ["built_in:second"]


@pytest.mark.parametrize(("is_cut", "lack"), [(False, "it was not judged by stand-in"), (True, "have no image")])
def test_an_image_that_was_replaced_or_cut_loses_its_scores(run, is_cut, lack):
    judge([run])
    command("score", run.folder, "--against", run.folder)
    path = run.image(run.cases[0])
    path.write_bytes(path.read_bytes()[:-30]) if is_cut else picture("red").save(path)
    with pytest.raises(ValueError, match="changed since it was scored, in 1 of its cases, first 00000"):
        Comparison([run])
    result = physicedit("eval", "score", run.folder)
    assert (result.code, lack in result.err, "was of other images" in result.err) == (1, True, True)
    metrics = Scores.load(run).metrics
    assert (metrics["built_in"].tallies["00000"].figure, "closeness" in metrics) == (0, False)


def test_an_official_rating_does_not_pass_to_another_image(tmp_path):
    data = write_kris(tmp_path / "data", [{"type": "count_change", "id": "1", "ori_img": "1.jpg", "ins_en": "Add"}])
    run = paint(plan(tmp_path / "run", "kris", data))
    ratings = {f"{aspect}_score": 5 for aspect in ("consistency", "quality", "instruction")}
    write_file(run.folder / "count_change/metrics.json", {"1": ratings | {"quality_reasoning": "Grey."}})
    figures(run)
    paint(run, lambda *_: picture("red"))
    for _ in range(2):
        with pytest.raises(ValueError, match="rated an earlier image"):
            figures(run)
    write_file(run.folder / "count_change/metrics.json", {"1": ratings | {"quality_reasoning": "Red."}})
    assert figures(run)["official"]["overall"] == 100


def test_escape_codes_in_names_and_categories_stay_text(tmp_path):
    code = "\x1b]0;title\x07\x1b[2J[/bold]"
    data = write_picabench(tmp_path / "data", [PICABENCH_ROWS[0] | {"physics_law": code}])
    run = paint(plan(tmp_path / "run\x1b[2J", "picabench", data))
    printed = judge([run], model=code) + command("report", run.folder, "-o", tmp_path / "\x1b[2J.html")
    assert "\x1b" not in printed
    assert r"\x1b]0;title\x07\x1b[2J[/bold]" in printed


def test_a_run_of_the_first_release_reports_scores_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = Run(shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "run"))
    assert any("from release 0.1.0" in caveat for caveat in caveats(Comparison([old])))
    assert "scores 100.00 in “Accuracy (built-in judge)”" in command("report", "run")
    assert [(key, each["overall"]) for key, each in figures(old).items()] == [
        (key, 100) for key in ("built_in", "built_in_pooled", "consistency", "closeness")
    ]

    write_file(Path("base/vae/weights.safetensors"), b"base")
    write_file(Path("model.safetensors"), b"retrained")
    source = (old.folder / old.cases[0].sources[0]).read_bytes()
    write_table(Path("data"), "picabench", [row | {"input_image": source} for row in PICABENCH_ROWS], ["input_image"])
    with pytest.raises(ValueError, match="made with checkpoint"):
        plan("run", "picabench", "data", base="base", checkpoint="model.safetensors")
    write_file(Path("model.safetensors"), b"trained")
    for _ in range(2):
        resumed = plan("run", "picabench", "data", base="base", checkpoint="model.safetensors")
    assert [bool(resumed.image(case)) for case in resumed.cases] == [True, False, False]
    assert json.loads(Path("run/run.json").read_bytes())["version"] == 3
