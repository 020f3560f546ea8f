import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from physicedit_diffusers.evaluation.report.chart import round_ticks
from physicedit_diffusers.evaluation.report.comparison import Comparison
from physicedit_diffusers.evaluation.report.findings import caveats, verdict
from physicedit_diffusers.evaluation.report.paper import PAPER
from physicedit_diffusers.evaluation.report.pictures import add_picture
from physicedit_diffusers.evaluation.report.ranking import rank_cases
from physicedit_diffusers.pages import Page
from tests.chat_server import Fault
from tests.evaluation.stand_ins import (
    PICABENCH_ROWS,
    command,
    judge,
    paint,
    picture,
    plan,
    say_yes,
    write_dataset,
    write_picabench,
    write_table,
)
from tests.shared_files import SHARED, needs_shared


def painted(folder, dataset, patches, **options):
    """A scored run whose changed regions have these levels. The true one is 200."""
    levels = iter(patches)
    run = paint(plan(folder, "dataset", dataset, **options), lambda *_: picture(patch=(next(levels),) * 3))
    command("score", folder)
    return run


def page_of(*runs):
    path = runs[0].folder.parent / "page.html"
    command("report", *(run.folder for run in runs), "-o", path, "--single-file")
    return path.read_text("utf-8")


def ranked(*runs):
    ranks = next(iter(rank_cases(Comparison(runs)).values()))
    return sorted(ranks, key=ranks.get, reverse=True)


def coloured(page):
    """The differences from the first run."""
    return re.findall(r'<td data-reference="[^"]*" class="(good|bad)">\s*([^<]*)', page)


def test_differences_are_paired_and_the_list_starts_with_the_largest(tmp_path, dataset):
    before = painted(tmp_path / "before", dataset, [100, 120, 110, 130])
    after = painted(tmp_path / "after", dataset, [110, 200, 140, 150])
    assert ranked(before, after) == ["ice/2", "../lamp", "LAMP", "ice/1"]
    assert ranked(before) == ["ice/1", "../lamp", "ice/2", "LAMP"]
    page = page_of(before, after)
    assert "after leads before by 0.350, but these are too few cases" in page
    assert "in the paper" not in page

    (after.folder / "scores.json").unlink()
    assert ranked(before, after) == ["ice/2", "../lamp", "LAMP", "ice/1"]


def test_the_verdict_and_the_colours_follow_the_metrics_direction(tmp_path):
    data = write_dataset(tmp_path / "data", ids="abcde")
    before = painted(tmp_path / "before", data, [100, 120, 110, 130, 100])
    after = painted(tmp_path / "after", data, [110, 200, 140, 150, 110])
    alike = painted(tmp_path / "alike", data, [120, 180, 130, 155, 120])
    assert coloured(page_of(before, after)) == [("good", "-0.300"), ("good", "-30.00")]
    assert coloured(page_of(after, before))[0] == ("bad", "+0.300")
    assert re.fullmatch(r"after is best .* by 0.300 .*more than chance.", verdict(Comparison([before, after])))
    assert re.fullmatch(
        r"No run is clearly best .* after leads alike by 0.010 .*may be chance. Both lead before by more than chance.",
        verdict(Comparison([before, alike, after])),
    )


@pytest.mark.parametrize(("colour", "finding"), [("red", "have identical images"), ("blue", "the 6 cases that both")])
def test_a_judge_that_fails_for_one_of_two_equal_runs_makes_no_gain(tmp_path, colour, finding):
    rows = [PICABENCH_ROWS[0] | {"physics_law": f"Law {number}"} for number in range(10)]
    data, replies = write_picabench(tmp_path / "data", rows), iter([Fault("400")] * 4)
    first, second = (plan(tmp_path / name, "picabench", data) for name in "ab")
    paint(first, lambda case, _: picture("red", (64, 32 + int(case.id))))
    paint(second, lambda case, _: picture(colour, (64, 32 + int(case.id))))
    with pytest.raises(ValueError, match=r"127\.0\.0\.1"):
        judge([first], lambda request: next(replies, say_yes(request)))
    judge([second])
    page = page_of(first, second)
    for text in ("No run is best", finding, "4 of 10 cases lack a judgement", "4 lacking", "on 6 cases"):
        assert text in page
    assert coloured(page) == []
    assert "127.0.0.1" not in page


def test_runs_are_compared_on_the_cases_that_they_share_and_named_without_their_paths(tmp_path, dataset):
    whole = painted(tmp_path / "a/run", dataset, [150, 100, 150, 100])
    part = painted(tmp_path / "b/run", dataset, [151, 149], limit=2)
    whole.image(whole.cases[1]).unlink()
    with pytest.raises(ValueError, match="no image"):
        command("score", whole.folder)
    comparison = Comparison([whole, part])
    overall = comparison.sections[0].rows[0]
    assert (list(comparison.runs), overall.cases, overall.differences[0].value) == (["a/run", "b/run"], 2, 0)
    assert caveats(comparison) == ["The runs cover different cases. Every figure is for the 2 that they share."]
    assert tmp_path.parent.name not in page_of(whole, part)


def test_different_judges_are_not_paired_and_consistency_does_not_take_their_place(tmp_path, picabench):
    runs = [paint(plan(tmp_path / name, "picabench", picabench, limit=1, prompt_level="explicit")) for name in "ab"]
    command("score", *(run.folder for run in runs))
    assert "Nothing has judged these edits" in page_of(*runs)
    for run in runs:
        judge([run], model=f"/private/judge-{run.name}")
    assert [(each.kind, *each.by_run) for each in Comparison(runs).sections[:2]] == [
        ("built_in", "a"),
        ("built_in", "b"),
    ]
    page = page_of(*runs)
    for text in (
        "none can be called best",
        '"paper">64.86',
        "not measured here",
        "cover 900",
        "a had explicit prompts",
    ):
        assert text in page
    assert "private" not in page

    judge(runs[:1], model="/private/judge-b")
    judge(runs[:1], model="/private/judge-a")
    assert list(Comparison(runs).headline.by_run) == ["a", "b"]


def test_a_critic_that_is_also_the_judge_is_named(tmp_path, picabench):
    run = paint(plan(tmp_path / "run", "picabench", picabench, limit=1, critic="Owner/Seer", attempts=3))
    judge([run], model="another")
    assert "both critic and judge" not in page_of(run)
    judge([run], model="seer-2026-03-17")
    page = page_of(run)
    assert "run had seer as both critic and judge" in page
    assert "left 1 images unchecked" in page


def test_a_picture_is_shown_upright_and_without_its_metadata(tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "A private name"})
    picture().save(tmp_path / "turned.jpg", exif=exif)
    picture().save(tmp_path / "bare.jpg")
    page = Page(tmp_path / "page.html", "physicedit_diffusers.evaluation.report")
    turned, bare, gone = (add_picture(page, tmp_path / f"{name}.jpg", name) for name in ("turned", "bare", "gone"))
    assert (turned.size, Image.open(tmp_path / turned.address).size, gone) == ((32, 64), (32, 64), None)
    assert b"private" not in (tmp_path / turned.address).read_bytes()
    assert (tmp_path / bare.address).read_bytes() == (tmp_path / "bare.jpg").read_bytes()


def test_a_single_file_holds_what_can_be_mailed_unless_told_more(tmp_path, dataset, monkeypatch):
    run = painted(tmp_path / "run", dataset, [100] * 4)
    pictures = re.findall(r"data:image/webp[\w;,+/=]*", page_of(run))
    monkeypatch.setattr("physicedit_diffusers.evaluation.report.cases.MAILED_BYTES", len("".join(pictures)) / 2)
    assert (len(pictures), page_of(run).count("data:image/webp")) == (4 * 3, 2 * 3)
    command("report", run.folder, "-o", tmp_path / "page.html", "--gallery", 3)
    assert (tmp_path / "page.html").read_text("utf-8").count("data:image/webp") == 3 * 3
    assert not (tmp_path / "page_files").exists()


@given(st.floats(-1000, 1000), st.floats(0, 1000))
def test_a_charts_axis_holds_its_figures_with_few_ticks(low, span):
    ticks = round_ticks(low, low + span)
    assert ticks[0] - 1e-9 <= low <= low + span <= ticks[-1] + 1e-9
    assert 2 <= len(set(ticks)) == len(ticks) <= 8


def test_runs_that_do_not_compare_are_refused(tmp_path, dataset, picabench):
    run = painted(tmp_path / "run", dataset, [100] * 4)
    with pytest.raises(ValueError, match="one benchmark"):
        page_of(run, plan(tmp_path / "other", "picabench", picabench))
    row = {"id": "LAMP", "domain": "optical", "transition": "dimming", "instruction": "Dim it"}
    row |= dict.fromkeys(["source_image", "target_image"], run.image(run.cases[0]).read_bytes())
    data = write_table(tmp_path / "data", "validation", [row], ["source_image", "target_image"])
    with pytest.raises(ValueError, match="different pictures for the case LAMP"):
        page_of(run, plan(tmp_path / "third", "dataset", data))
    run.image(run.cases[0]).unlink()
    with pytest.raises(ValueError, match="has changed since it was scored"):
        page_of(run)


def test_score_and_report_need_neither_torch_nor_the_data(tmp_path, dataset):
    painted(tmp_path / "run", dataset, [100] * 4).folder.rename(tmp_path / "moved")
    script = (
        "import sys; sys.modules.update(torch=None, datasets=None); from physicedit_diffusers.cli.evaluate import app\n"
        "for name in ('score', 'report'): app([name, 'moved'], standalone_mode=False)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "Error ratio" in (tmp_path / "report.html").read_text("utf-8")


@needs_shared
def test_the_papers_figures_stand_in_its_rows():
    rows = [line.split("\t") for line in (SHARED / "paper.txt").read_text("utf-8").splitlines()]
    for column, model in enumerate(("Qwen-Image-Edit", "PhysicEdit")):
        printed = {float(cell) for name, *cells in rows if name == model for cell in cells}
        assert {pair[column] for published in PAPER.values() for pair in published.figures.values()} <= printed


def test_only_an_earlier_report_is_replaced(tmp_path):
    run = painted(tmp_path / "run", write_dataset(tmp_path / "data"), [200] * 4)
    assert page_of(run) == page_of(run)
    (tmp_path / "page.html").write_text("<p>Unrelated</p>")
    with pytest.raises(FileExistsError, match="no earlier report"):
        page_of(run)
    assert (tmp_path / "page.html").read_text() == "<p>Unrelated</p>"
