import io
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from datasets import get_dataset_config_names, load_dataset
from huggingface_hub.utils import _http
from PIL import Image, JpegImagePlugin
from typer.testing import CliRunner

from physicedit_diffusers.cli import app
from physicedit_diffusers.data.packing import read_report
from physicedit_diffusers.data.release import convert
from tests.data.clips import color_error, number_of
from tests.data.examples import contents
from tests.data.release.tree import FOLDERS, HELD_OUT, KEPT, MELTING, first_frame, write_release
from tests.hub_server import serve_hub

DOMAINS = [domain for domain, _, _ in FOLDERS.values()]
# Stops dead at the fifth clip, as a power cut would.
KILLED_RUN = """
import itertools, os, signal
from physicedit_diffusers.cli import main
from physicedit_diffusers.data import packing

calls, write_shard = itertools.count(1), packing.write_shard
def rows_then_die(encoded):
    for rows in encoded:
        yield rows
        if next(calls) == 5:
            os.kill(os.getpid(), signal.SIGKILL)
packing.write_shard = lambda folder, name, encoded: write_shard(folder, name, rows_then_die(encoded))
main()
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def dataset(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted") / "PhysicTran38K"
    result = CliRunner().invoke(app, ["data", "convert", str(release), str(folder)], catch_exceptions=False)
    assert "11 kept, 5 dropped, 2 unannotated, 2 unreadable" in result.stdout
    return folder


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "PhysicTran38K"


@pytest.fixture
def hub(release, tmp_path, monkeypatch):
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("authors/release", release, "dataset")
        hub.page_size, hub.waits = 4, []
        monkeypatch.setattr(_http, "time", SimpleNamespace(sleep=hub.waits.append))
        yield hub


def kept(report):
    return [outcome.id for outcome in report if outcome.status == "kept"]


def shard_bytes(folder):
    return [content for path, content in sorted(contents(folder / "data").items())]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("config", [None, *DOMAINS, "video"])
def test_every_config_loads_with_the_right_frames(release, dataset, monkeypatch, config, streaming):
    monkeypatch.chdir(dataset.parent)
    splits = {name: list(rows) for name, rows in load_dataset("PhysicTran38K", config, streaming=streaming).items()}
    expected = [row_id for row_id in KEPT if config not in DOMAINS or row_id.lower().startswith(config)]
    rows = splits["train"] + splits.get("validation", [])
    assert sorted(row["id"] for row in rows) == sorted(expected)
    assert [row["id"] for row in splits.get("validation", [])] == [HELD_OUT] * (HELD_OUT in expected)
    for row in rows:
        parent, _, number = row["id"].rpartition("/")
        assert (row["domain"], row["sub_domain"], row["transition"]) == FOLDERS[parent]
        assert row["instruction"] == f"Make change {number}, at 20 °C"
        if config == "video":
            assert row["video"]["bytes"] == (release / f"{row['id']}.mp4").read_bytes()
            continue
        frames = [row["source_image"], *row["keyframes"], row["target_image"]]
        assert [number_of(frame) - first_frame(row["id"]) for frame in frames] == [0, 4, 12, 20, 28, 36, 44, 48]
        assert max(map(color_error, frames)) <= 8
        assert {JpegImagePlugin.get_sampling(frame) for frame in frames} == {0}


def test_loading_needs_no_project_code(dataset, tmp_path):
    script = f"""
import sys; sys.modules["physicedit_diffusers"] = None
from datasets import load_dataset
print(load_dataset("PhysicTran38K", cache_dir={str(tmp_path)!r}).num_rows)"""
    result = subprocess.run([sys.executable, "-c", script], cwd=dataset.parent, capture_output=True, text=True)
    assert result.stdout.strip() == "{'train': 10, 'validation': 1}"


def test_a_row_has_the_reasoning_and_the_verdicts(dataset):
    (row,) = load_dataset(str(dataset), split="validation")
    reasoning = [row[f"{part}_prompt"] for part in ("first_state", "middle_transition", "final_state", "generation")]
    assert reasoning == ["Before.", "During.\u2028Still during.", "After.", "An ice cube on a warm plate."]
    assert [(p["instruction"], p["verdict"], p["evidence_frames"], p["comment"]) for p in row["principles"]] == [
        ("The solid shrinks.", "supported", [2, 5], ""),
        ("Liquid gathers.", "contradicted", [], "The plate stays dry."),
        ("It looks wet.", "unchecked", [], ""),
    ]
    assert row["verification_score"] == 0.5


def test_every_clip_is_accounted_for(dataset):
    report = {outcome.id: outcome for outcome in read_report(dataset)}
    assert {row_id: outcome.status for row_id, outcome in report.items()} == {
        **dict.fromkeys(KEPT, "kept"),
        **{f"{folder}/1": "dropped" for folder in FOLDERS},
        **{f"{MELTING}/{number}": "unannotated" for number in (2, 3)},
        **{f"{MELTING}/{number}": "unreadable" for number in (4, 5)},
    }
    assert report[f"{MELTING}/3"].detail.endswith("broken lines: 4")


def test_the_card_counts_rows_and_gives_credit(dataset):
    assert get_dataset_config_names(str(dataset)) == ["default", *DOMAINS, "video"]
    card = (dataset / "README.md").read_text()
    counts = ["| `default` | 10 | 1 |", "| thermal | 3 |", "| thermal | phase | melting | 3 |"]
    for fact in [*counts, "Model-made, not filmed", "metazlb/PhysicTran38K", "Liangbing Zhao"]:
        assert fact in card
    for figure in ("assets/transitions.png", "assets/examples.jpg"):
        assert f"]({figure})" in card
        assert Image.open(io.BytesIO((dataset / figure).read_bytes())).convert("L").getextrema()[0] < 50


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_does_not_load_and_resumes_to_the_same_bytes(release, dataset, folder):
    run = subprocess.run([sys.executable, "-c", KILLED_RUN, "data", "convert", release, folder], capture_output=True)
    assert run.returncode == -signal.SIGKILL
    with pytest.raises(FileNotFoundError):
        load_dataset(str(folder))
    finished = {path.name: path.stat().st_mtime_ns for path in folder.glob(".packing/new/images/*/*.parquet")}
    convert(release, folder)
    assert contents(folder) == contents(dataset)
    assert len(finished) == 2
    assert finished.items() < {path.name: path.stat().st_mtime_ns for path in folder.glob("data/images/*/*")}.items()


def test_a_first_try_grows_into_the_whole_but_never_back(release, dataset, folder):
    assert kept(convert(release, folder, ["Optical_State", "material"], limit=3)) == [*KEPT[2:4], KEPT[6]]
    convert(release, folder)
    with pytest.raises(ValueError, match="has 10 rows that this run would remove"):
        convert(release, folder, limit=1)
    assert contents(folder) == contents(dataset)


def test_sources_that_were_damaged_since_cost_no_row_unasked(release, folder, tmp_path):
    part = shutil.copytree(release / "Optical_State", tmp_path / "Optical_State")
    assert len(kept(convert(part, folder))) == 2
    next(part.rglob("10.mp4")).write_bytes(b"")
    with pytest.raises(ValueError, match=r"would remove, such as .*/10 \(unreadable"):
        convert(part, folder)
    assert len(kept(read_report(folder))) == 2
    assert len(kept(convert(part, folder, shrink=True))) == 1


def test_part_of_a_download_converts(release, folder, tmp_path, caplog):
    part = shutil.copytree(release / "Optical_State", tmp_path / "Optical_State")
    next(part.rglob("final_filter_videos.txt")).unlink()
    dangling = next(part.rglob("10.mp4"))
    dangling.unlink()
    dangling.symlink_to("absent")
    assert [outcome.status for outcome in convert(part, folder)] == ["kept", "kept", "unreadable"]
    assert read_report(folder)[0].id == KEPT[6]
    assert "none of its clips is dropped" in caplog.text


def test_the_hub_sends_only_clips_and_annotations_through_rate_limits(hub, dataset, folder):
    for matching, count in {"expand=sha": 2, "/tree/": 2, ".jsonl": 2, "/10.mp4": 9}.items():
        hub.rate_limit(count, matching, reset=299)
    assert convert("authors/release", folder) == read_report(dataset)
    assert shard_bytes(folder) == shard_bytes(dataset)
    assert hub.waits == [300] * 15
    side_files = ("unified_output_new_qwen.jsonl", "final_filter_videos.txt")
    wanted = [f"{row_id}.mp4" for row_id in [*KEPT, f"{MELTING}/4"]] + [f"{f}/{n}" for f in FOLDERS for n in side_files]
    assert sorted(hub.downloads) == sorted(wanted)
    assert not any(path.endswith(("/rgb", "/vipe", "/pose")) for _, path, _ in hub.requests)


def test_a_first_try_from_the_hub_touches_one_folder(hub, folder):
    assert kept(convert("authors/release", folder, ["optical"], limit=1)) == [KEPT[6]]
    assert len(hub.downloads) == 3
    assert not any("Thermal" in path or "Biological" in path for _, path, _ in hub.requests)


def test_a_hub_that_stays_shut_stops_the_run_and_costs_no_clip(hub, dataset, folder):
    hub.rate_limit(13, f"{HELD_OUT}.mp4")
    with pytest.raises(ConnectionError, match="Rerun the command to resume"):
        convert("authors/release", folder)
    hub.downloads.clear()
    assert convert("authors/release", folder) == read_report(dataset)
    assert {path for path in hub.downloads if path.endswith(".mp4")} == {f"{HELD_OUT}.mp4", f"{MELTING}/4.mp4"}


def test_bad_arguments_are_explained(hub, release, folder, tmp_path):
    with pytest.raises(ValueError, match="`optics` is not a domain"):
        convert(release, folder, ["optics"])
    with pytest.raises(ValueError, match="has no clips"):
        convert(tmp_path, folder)
    with pytest.raises(FileNotFoundError, match="no file or folder, and no Hub id"):
        convert(str(tmp_path / "absent"), folder)
    with pytest.raises(ConnectionError, match="authors/absent is not a folder, and the Hub does not serve it"):
        convert("authors/absent", folder)
    assert not folder.exists()
