import errno
import itertools
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from filelock import FileLock

from physicedit_diffusers.data import shards
from physicedit_diffusers.data.packing import Example, Outcome, WouldShrink, pack, read_report
from physicedit_diffusers.data.video import UnreadableClip, read_frames
from tests.data.clips import number_of, numbered_clip
from tests.data.examples import PROVENANCE, contents, example, footage


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "ROWS_PER_SHARD", 4)


def failing(error):
    def load():
        raise error

    return load


def ids(folder, config=None):
    return sorted(load_dataset(str(folder), config, split="train")["id"])


def test_own_footage_is_packed_with_no_claim_about_the_authors_data(tmp_path, folder):
    clip = numbered_clip(tmp_path / "ice.mov")
    pack([Example.from_file(example("ice").annotation, clip, max_side=48)], folder, PROVENANCE)
    (row,) = load_dataset(str(folder), split="train")
    assert (row["target_image"].size, number_of(row["target_image"])) == ((48, 32), 48)
    (row,) = load_dataset(str(folder), "video", split="train")
    assert read_frames(row["video"]["bytes"]) == read_frames(clip) and row["video"]["path"].endswith(".mp4")
    card = (folder / "README.md").read_text()
    assert PROVENANCE.clips in card and PROVENANCE.annotations in card
    assert not any(claim in card for claim in ("Wan2.2", "metazlb", "license:"))


def test_a_huge_clip_stays_out_of_the_video_config(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(shards, "MAX_VIDEO_BYTES", 100)
    pack([Example.from_file(example("ice").annotation, numbered_clip(tmp_path / "ice.mp4"))], folder, PROVENANCE)
    assert ids(folder) == ["ice"]
    assert "config_name: video" not in (folder / "README.md").read_text()


def test_bytes_depend_on_neither_order_nor_workers_and_row_groups_are_small(tmp_path):
    examples = [example(number) for number in range(40)]
    pack(examples, tmp_path / "one" / "dataset", PROVENANCE, workers=1)
    pack(examples[::-1], tmp_path / "many" / "dataset", PROVENANCE, workers=5)
    assert contents(tmp_path / "one") == contents(tmp_path / "many")
    metadata = pq.read_metadata(next(tmp_path.glob("one/dataset/data/images/*/train-*")))
    assert metadata.row_group(0).num_rows == 16


def test_examples_load_side_by_side(folder):
    meeting = threading.Barrier(3, timeout=10)

    def load():
        meeting.wait()
        return footage()

    assert len(pack([example(number, load) for number in range(3)], folder, PROVENANCE, workers=3)) == 3


def test_a_rerun_loads_only_what_changed_and_datasets_serves_the_new_rows(folder, small_shards):
    loads = []

    def load():
        loads.append(None)
        return footage()

    examples = [example(number, load) for number in range(12)]
    pack(examples, folder, PROVENANCE)
    assert set(load_dataset(str(folder), split="train")["instruction"]) == {"Melt the ice"}
    loads.clear()
    pack([example(0, load, instruction="Thaw it"), *examples[1:]], folder, PROVENANCE)
    assert len(loads) == 4
    instructions = list(load_dataset(str(folder), split="train")["instruction"])
    assert (len(instructions), instructions.count("Thaw it")) == (12, 1)


def test_an_unreadable_clip_is_reported_and_tried_again(folder):
    broken = example("b", failing(UnreadableClip("no picture")))
    report = pack([example("a"), broken], folder, PROVENANCE, left_out=[Outcome("c", "moving camera")])
    assert (
        report
        == read_report(folder)
        == [("a", "kept", ""), ("b", "unreadable", "no picture"), ("c", "moving camera", "")]
    )
    assert pack([example("a"), broken], folder, PROVENANCE) == report[:2]
    pack([example("a"), example("b")], folder, PROVENANCE)
    assert ids(folder) == ids(folder, "video") == ["a", "b"]


def test_a_failed_run_leaves_the_earlier_dataset_whole(folder):
    pack([example("a")], folder, PROVENANCE)
    with pytest.raises(ConnectionError):
        pack([example("a"), example("b", failing(ConnectionError()))], folder, PROVENANCE)
    with pytest.raises(ValueError, match=r"No clip is left to pack \(1 unreadable\).*no picture"):
        pack([example("b", failing(UnreadableClip("no picture")))], folder, PROVENANCE, may_remove=["a"])
    assert ids(folder) == ["a"]


def visible(folder):
    return {path: content for path, content in contents(folder).items() if path.parts[0] != ".packing"}


def test_a_finished_dataset_loses_only_the_rows_that_it_is_asked_to(folder):
    a, b, c = map(example, "abc")
    pack([a, b, c], folder, PROVENANCE)
    before = visible(folder)
    with pytest.raises(WouldShrink, match=r"2 rows .* such as b \(failed: quota\)"):
        pack([a, *map(example, "def")], folder, PROVENANCE, [Outcome("b", "failed", "quota")])
    with pytest.raises(WouldShrink, match=r"such as c \(unreadable: cut short\)"):
        pack([a, b, example("c", failing(UnreadableClip("cut short")), instruction="Thaw")], folder, PROVENANCE)
    assert visible(folder) == before
    pack([a], folder, PROVENANCE, [Outcome("b", "dropped")], may_remove=["c"])
    assert ids(folder) == ["a"]


@pytest.mark.parametrize(("step", "failures"), [("replace", [0, 2, 4, 5]), ("rename", [0, 2])])
def test_a_full_disk_leaves_the_earlier_dataset_whole(folder, monkeypatch, step, failures):
    pack([example("a")], folder, PROVENANCE)
    before, succeed = visible(folder), getattr(Path, step)
    for failure in failures:

        def fill_up(path, target, calls=itertools.count(-failure)):  # noqa: B008
            if next(calls) == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return succeed(path, target)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
            patch.setattr(Path, step, fill_up)
            pack([example("a"), example(failure, domain="optical")], folder, PROVENANCE)
        assert visible(folder) == before


@pytest.mark.parametrize("kind", ["images", "videos"])
def test_a_cut_shard_is_written_again_and_its_rows_still_count(folder, kind):
    pack([example("a")], folder, PROVENANCE)
    before = visible(folder)
    shard = next(folder.glob(f"data/{kind}/*/*"))
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(WouldShrink):
        pack([example("b")], folder, PROVENANCE)
    pack([example("a")], folder, PROVENANCE)
    assert visible(folder) == before


@pytest.mark.parametrize("survived", range(4))
def test_a_stop_while_replacing_never_looks_complete(folder, monkeypatch, survived):
    examples = [example("a"), example("b", domain="optical")]
    pack(examples[:1], folder, PROVENANCE)
    rename, renames = Path.rename, []

    def rename_then_stop(path, target):
        renames.append(rename(path, target))
        if len(renames) > survived:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_then_stop)
        pack(examples, folder, PROVENANCE)
    if renames[-1] != folder / "data":
        with pytest.raises(FileNotFoundError):
            load_dataset(str(folder))
    pack([example("a", failing(AssertionError())), examples[1]], folder, PROVENANCE)
    assert ids(folder) == ["a", "b"]


def test_odd_names_stay_text(folder):
    domains = ["video", "../Über Wasser", "***"]
    transition = "a | b\n<img src=x> $\\frac$ {{ 7 * 7 }}"
    pack([example(domain, domain=domain, transition=transition) for domain in domains], folder, PROVENANCE)
    assert [ids(folder, config) for config in ("video_domain", "über_wasser", "domain")] == [[name] for name in domains]
    assert r"| a \| b \<img src=x\> \$\\frac\$ {{ 7 \* 7 }} | 1 |" in (folder / "README.md").read_text()


def test_refusals(tmp_path, folder):
    with pytest.raises(ValueError, match="'a' is repeated"):
        pack([example("a"), example("a")], folder, PROVENANCE)
    (tmp_path / "README.md").write_text("My notes")
    with pytest.raises(ValueError, match=r"already holds `README\.md`"):
        pack([example("a")], tmp_path, PROVENANCE)
    with FileLock(folder / ".packing" / "lock"), pytest.raises(ValueError, match="Another run"):
        pack([example("a")], folder, PROVENANCE)
    pack([example("a")], folder, PROVENANCE)
    card = folder / "README.md"
    card.write_text(card.read_text().replace("version: 1.0.0", "version: 2.0.0"))
    with pytest.raises(ValueError, match="format version 2"):
        pack([example("a")], folder, PROVENANCE)
