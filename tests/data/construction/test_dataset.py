"""What a rebuild may and may not do to a finished dataset."""

import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from physicedit_diffusers.data.construction.build import Build
from physicedit_diffusers.data.construction.config import BuildConfig
from physicedit_diffusers.data.packing import WouldShrink
from tests.chat_server import Fault
from tests.data.clips import number_of, numbered_clip
from tests.data.construction.models import physicist
from tests.data.examples import contents


def test_a_rebuild_removes_no_row_unasked(project, tmp_path):
    clips = [project.add_clip(f"melting/{name}.mp4") for name in "abc"]
    project.build()
    finished = contents(project.output / "dataset")

    (tmp_path / "other").mkdir()
    project.add_clip("new.mp4").rename(tmp_path / "other/new.mp4")
    with pytest.raises(WouldShrink, match="3 rows"):
        project.build("--footage", str(tmp_path / "other"))
    assert not project.asked

    replies = iter([physicist])
    project.server.answer = lambda request: next(replies, lambda _: Fault("429"))(request)
    with pytest.raises(WouldShrink, match=r"2 rows.*failed: annotation"):
        project.build(annotation=project.chat | {"model": "other", "concurrency": 1})
    with pytest.raises(WouldShrink, match=r"3 rows.*rejected: verification"):
        project.build(annotation=project.chat, min_score=1)
    assert "still holds the 3 rows" in project.page
    assert contents(project.output / "dataset") == finished

    clips[0].unlink()
    project.build("--shrink", min_score=0.5)
    assert sorted(project.splits) == ["melting/b.mp4", "melting/c.mp4"]


def test_a_small_dataset_holds_whole_takes_out_and_none_changes_sides(project):
    project.add_take("melting/two.mp4", ("slide", 0.5, 1), ("fall", 3, 4))
    project.add_take("melting/three.mp4", ("slide", 0.5, 1), ("fall", 3, 4), seed=1)
    project.build()
    first = project.splits
    sides = [{first[f"melting/{take}.mp4#{number}"] for number in (1, 2)} for take in ("two", "three")]
    assert sorted(map(list, sides)) == [["train"], ["validation"]]

    for number in range(6):
        project.add_clip(f"melting/{number}.mp4")
    for take in ("two", "three"):
        (project.footage / f"melting/{take}.mp4").rename(project.footage / f"melting/renamed {take}.mp4")
    project.build()
    assert {row.replace("/", "/renamed "): split for row, split in first.items()}.items() < project.splits.items()
    assert list(project.splits.values()).count("validation") == 3


def test_a_work_folder_of_format_1_costs_no_request_and_keeps_its_rows(project):
    """Format 1 took every clip whole, also one that is idle at its ends or throughout."""
    project.add_take("melting/idle.mp4", ("slide", 2, 3))
    numbered_clip(project.footage / "melting/counter.mp4", 9)
    project.add_take("melting/nothing.mp4", seconds=1, seed=1)
    project.build(events={"find": False}, camera={"max_motion": 1})
    work, rows = project.output / "work", contents(project.output / "dataset")
    shutil.rmtree(work / "frames")
    (work / "packed.json").unlink()
    (work / "format.json").write_text('{"version": 1}')
    digests = {hashlib.sha256(clip.read_bytes()).hexdigest()[:32] for clip in project.footage.glob("*/*")}
    assert {path.stem for path in work.glob("keyframes/*.zip")} == digests

    project.build(events={})
    assert not project.asked and contents(project.output / "dataset") == rows
    assert number_of(project.rows["melting/counter.mp4"]["target_image"]) == 8
    project.add_take("melting/later.mp4", seconds=1, seed=2)
    project.build()
    assert not project.asked and "nothing happens" in project.page


def test_splits_outlive_the_dataset_until_they_are_redrawn(project):
    for count in (5, 10):
        for number in range(count - 5, count):
            project.add_clip(f"melting/{number}.mp4")
        project.build()
    expected = project.splits
    shutil.rmtree(project.output / "dataset")
    project.build()
    assert project.splits == expected
    project.build("--redraw-splits")
    assert project.splits != expected and not project.asked


def test_a_drop_is_not_forgotten_with_its_file(project, tmp_path):
    for name in "ab":
        project.add_clip(f"melting/{name}.mp4")
    (overrides := tmp_path / "fix.yaml").write_text("- {clip: melting/b.mp4, action: drop}")
    project.build("--overrides", str(overrides))
    with pytest.raises(ValueError, match=r"fix\.yaml, such as melting/b\.mp4"):
        project.build()
    assert not project.asked
    project.overrule({"clip": "melting/b.mp4"})
    project.build()
    assert len(project.splits) == 2


def test_concurrent_builds_send_each_request_once(project, monkeypatch):
    for name in "ab":
        project.add_clip(f"melting/{name}.mp4")
    project.arguments()
    is_waiting = threading.Event()
    monkeypatch.setattr("physicedit_diffusers.file_locks.say", lambda text: "principles" in text and is_waiting.set())
    project.server.answer = lambda request: is_waiting.wait(60) and physicist(request)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: Build(BuildConfig.load(project.recipe)).run(), range(2)))
    assert [clip.status for clips in results for clip in clips] == ["kept"] * 4
    assert len(project.server.requests) == 6
