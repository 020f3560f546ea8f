"""A person's corrections, typed into the file or made on the report."""

import shutil

import pytest
from datasets import load_dataset
from playwright.sync_api import expect

from physicedit_diffusers.data.construction.overrides import TEXTS, Overrides
from physicedit_diffusers.data.packing import read_report
from physicedit_diffusers.data.video import play
from tests.browser import PHONE, overflows_sideways
from tests.data.clips import number_of, numbered_clip


def test_every_kind_of_correction_reaches_the_rows_and_the_card(project):
    project.add_clip("gravity/doubted.mp4", move="pan", amount=0.05)
    for name in ("unwanted", "misfiled", "misworded"):
        project.add_clip(f"melting/{name}.mp4")
    numbered_clip(project.footage / "melting/long.mp4")
    project.build()
    project.overrule(
        {"clip": "gravity/doubted.mp4", "action": "keep", "note": "Private."},
        {"clip": "melting/unwanted.mp4", "action": "drop"},
        {"clip": "melting/misfiled.mp4", "transition": "Cooling"},
        {"clip": "melting/misworded.mp4", "instruction": "Thaw it", "final_state_prompt": "Wet."},
        {"clip": "melting/long.mp4", "trim": [1, "0:02"], "action": "keep"} | dict.fromkeys(TEXTS, "Mine."),
    )
    project.build()
    assert project.asked == {"PrinciplePlan": 3, "Critique": 3, "Description": 2}
    rows = project.rows
    assert "melting/unwanted.mp4" not in rows and rows["melting/misfiled.mp4"]["transition"] == "cooling"
    assert [rows["melting/misworded.mp4"][name] for name in TEXTS[:2]] == ["Thaw it", "Before."]
    assert [number_of(rows["melting/long.mp4"][f"{end}_image"]) for end in ("source", "target")] == [15, 30]
    splits = load_dataset(str(project.output / "dataset"), "video", streaming=True).values()
    (video,) = (row["video"]["bytes"] for split in splits for row in split if row["id"] == "melting/long.mp4")
    assert [number_of(frame) for _, frame in play(video)] == list(range(15, 31))

    card = (project.output / "dataset/README.md").read_text("utf-8")
    assert "A person changed 4 of the rows" in card and "Private" not in card
    assert "| melting/misworded.mp4 | instruction rewritten, reasoning rewritten |" in card
    assert ("gravity/doubted.mp4", "kept", "changed by a person: kept") in read_report(project.output / "dataset")

    (project.footage / "melting/unwanted.mp4").rename(project.footage / "melting/disguised.mp4")
    with pytest.raises(ValueError, match=r"names `melting/unwanted\.mp4`"):
        project.build()
    (project.footage / "melting/disguised.mp4").unlink()
    project.build()
    assert not project.asked and project.rows.keys() == rows.keys()


def test_an_entry_names_a_take_or_one_of_its_events(project):
    project.add_take("a.mp4", ("slide", 0.5, 1), ("fall", 3, 4))
    project.overrule({"clip": "a.mp4#1", "action": "drop"}, {"clip": "a.mp4#3", "trim": [0, 4]})
    project.build()
    assert sorted(project.splits) == ["a.mp4#2", "a.mp4#3"]
    project.overrule({"clip": "a.mp4", "trim": [0, 4]})
    project.build()
    assert list(project.splits) == ["a.mp4"] and not project.asked
    project.overrule({"clip": "a.mp4#5", "action": "drop"})
    with pytest.raises(ValueError, match=r"has only: a\.mp4#1, a\.mp4#2"):
        project.build()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- {clip: melting/ise.mp4, action: drop}", r"Did you mean `melting/ice\.mp4`"),
        ("- {clip: melting/ice.mp4, action: remove}", "entry 1: `action`"),
        ("- {clip: melting/ice.mp4, trim: [3, 1]}", "start before the end"),
        ("- {clip: melting/ice.mp4, transition: coolng}", "did you mean `cooling`"),
        ("- {action: drop}", "`clip` is missing"),
        ("- clip: melting/ice.mp4\n  clip: b.mp4", "second time on line 2"),
        ("melting/ice.mp4: drop", "must be a list"),
    ],
)
def test_a_faulty_entry_is_explained_before_any_work(project, text, message):
    (project.footage / "melting").mkdir(parents=True)
    (project.footage / "melting/ice.mp4").touch()
    project.recipe.with_suffix(".overrides.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        project.build()
    assert not project.output.exists()


def test_later_entries_add_to_earlier_ones_however_the_name_is_typed(tmp_path):
    text = (
        "\ufeff- {clip: a\\é.mp4, action: drop, trim: [0:05, 1:05.5]}\r\n"
        "- {clip: a/e\u0301.mp4, action: null, instruction: Go}\r\n"
    )
    (tmp_path / "o.yaml").write_bytes(text.encode())
    override = Overrides(tmp_path / "o.yaml").of("a/é.mp4#2")
    assert (override.action, override.trim, override.instruction) == (None, (5, 65.5), "Go")


def test_a_copied_report_finds_enlarges_and_corrects_a_clip(project, visit, tmp_path):
    odd = "melting/<img src=x> & #1.mp4"
    project.add_clip(odd)
    project.add_clip("gravity/b.mp4")
    project.overrule({"clip": odd, "note": "Typed."})
    project.build(title="<script>")
    project.add_clip("heating/later.mp4")
    project.build("--stage=keyframes")
    page = visit(shutil.copytree(project.output / "report", tmp_path / "elsewhere") / "index.html", PHONE)
    expect(page.locator("h1")).to_have_text("<script>")
    expect(page.locator("main")).to_contain_text("3 clips: 1 kept, 1 rejected, 1 pending.")
    expect(page.locator("article", has_text="Pending at camera").locator("figure")).to_have_count(8)
    assert not overflows_sideways(page)

    page.get_by_role("searchbox").fill("img src")
    expect(page.locator("article")).to_have_count(1)
    page.get_by_role("button", name="Enlarge Frame 3").click()
    page.wait_for_function("document.querySelector('#viewer .shown img').naturalWidth === 8 * 208")
    page.keyboard.press("Escape")

    instruction = 'Say: "melt" # now\u2028\x85ß\nand stop'
    page.get_by_role("button", name="Correct", exact=True).click()
    page.get_by_label("Instruction").fill(instruction)
    page.get_by_label("Start").fill("0.2")
    page.get_by_label("End, in").fill("0.6")
    page.get_by_role("button", name="Add the correction").click()
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(project.recipe.with_name(download.value.suggested_filename))
    project.build()
    assert project.rows[odd]["instruction"] == instruction
    assert "0.20 to 0.60 s" in project.page and "Typed." in project.page
