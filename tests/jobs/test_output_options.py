"""The options of `physicedit edit` that choose its photos and shape its result files."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.jobs.integrity import is_untouched
from physicedit_diffusers.jobs.job import Job
from physicedit_diffusers.jobs.listing import list_tasks
from physicedit_diffusers.jobs.results import read_record
from physicedit_diffusers.jobs.runner import run_tasks
from physicedit_diffusers.jobs.shelf import Shelf
from tests.command_line import run
from tests.data.clips import numbered_clip
from tests.small_models import photo

pytestmark = pytest.mark.usefixtures("here", "edits")


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file())


def test_subfolders_are_reported_or_edited(command, edits):
    Path("photos/sub").mkdir(parents=True)
    Path("photos/sub/loop").symlink_to("..")
    for seed, name in enumerate(("a.jpg", "sub/a.jpg")):
        photo(seed=seed).save(f"photos/{name}")
    arguments = "photos", "Melt", "-o", "photos/out", "--output-format", "JPG"
    assert "--recursive" in command(*arguments).err
    assert list_files("photos/out") == ["a.jpg"]
    assert "1 edited, 1 already finished" in command(*arguments, "--recursive").err
    assert list_files("photos/out") == ["a.jpg", "sub/a.jpg"]
    assert (Image.open("photos/out/sub/a.jpg").format, len(edits)) == ("JPEG", 2)


def test_a_format_that_contradicts_the_output_is_refused(command):
    photo().save("a.png")
    assert "--output-format is jpg" in command("a.png", "Melt", "-o", "b.png", "--output-format", "jpg").err
    assert "must be one of" in command("a.png", "Melt", "-o", "out", "--output-format", "gif").err


def test_the_working_resolution_leaves_the_results_size(command, pipe):
    photo((600, 400)).save("a.png")
    shapes = []
    with pipe.transformer.img_in.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[1])):
        assert command("a.png", "Melt", "-o", "b.png", "--working-resolution", 156).code == 0
    assert set(shapes) == {2 * (192 // 16) * (128 // 16)}
    assert (Image.open("b.png").size, read_record(Path("b.png"))["working_resolution"]) == ((600, 400), 156)


@pytest.mark.parametrize("was_embedded", [False, True])
def test_the_prompt_can_be_omitted_and_a_rerun_still_skips(command, edits, was_embedded):
    photo().save("a.png")
    texts = "Confidential instruction", "--reasoning", "Confidential reasoning", "--negative-prompt", "Confidential"
    arguments = "a.png", *texts, "-o", "out/b.png", "--compare"
    command(*arguments, "--embed-prompt" if was_embedded else "--no-embed-prompt")
    assert (b"Confidential" in Path("out/b.png").read_bytes()) == was_embedded
    assert "1 already finished" in command(*arguments, "--no-embed-prompt").err
    assert list_files("out") == ["b.compare.png", "b.png"]
    assert not any(b"Confidential" in path.read_bytes() for path in Path("out").iterdir())
    assert len(edits) == 1 and is_untouched(Path("out/b.png"))


def test_a_change_map_can_be_added_without_a_new_edit(command, edits):
    photo((192, 128)).save("a.png")
    mask = Image.new("L", (192, 128))
    mask.paste(255, (0, 0, 64, 128))
    mask.save("mask.png")
    for options in ((), ("--change-map",)):
        assert command("a.png", "Melt", "-o", "b.jpg", "--mask", "mask.png", *options).code == 0
    levels = np.asarray(Image.open("b.changes.png"))
    assert (levels.shape, len(edits)) == ((128, 192), 1)
    assert levels[:, :50].mean() > 250 and levels[:, 90:].mean() < 5


def test_a_row_edits_one_variant_of_another_row(command, edits):
    photo().save("a.png")
    Path("jobs.csv").write_text("image,output,variants\na.png,x.png,2\nx.png,y.png,\n")
    assert "x.seed0.png, x.seed1.png" in command("jobs.csv", "Melt", "-o", "out").err
    assert not edits
    Path("jobs.csv").write_text("image,output,variants\na.png,x.png,2\nx.seed1.png,y.png,\n")
    assert command("jobs.csv", "Melt", "-o", "out").code == 0
    assert read_record(Path("out/y.png"))["source"] == "x.seed1.png"


def test_a_conflict_in_one_row_does_not_advise_overwriting_all(command):
    photo().save("a.png")
    Path("out").mkdir()
    Path("out/y.png").write_text("unrelated")
    Path("jobs.csv").write_text("image,output,seed\na.png,x.png,0\na.png,y.png,1\n")
    error = command("jobs.csv", "Melt", "-o", "out").err
    assert "y.png exists" in error and "--overwrite" not in error


def test_concurrent_runs_make_each_result_once(edits, small_base, small_checkpoint, monkeypatch):
    photo().save("a.png")
    Path("jobs.csv").write_text("image,output,seed\n" + "".join(f"a.png,{seed}.png,{seed}\n" for seed in range(4)))
    model = {"base": str(small_base), "checkpoint": str(small_checkpoint), "steps": 1, "reasoning": False}
    second_run_waits, call = threading.Event(), PhysicEditPipeline.__call__

    def edit_once_both_have_started(*arguments, **options):
        assert second_run_waits.wait(60)
        return call(*arguments, **options)

    monkeypatch.setattr(PhysicEditPipeline, "__call__", edit_once_both_have_started)
    monkeypatch.setattr("physicedit_diffusers.file_locks.say", lambda message: second_run_waits.set())
    runs = [list_tasks(Job(image="jobs.csv", instruction="Melt", **model), Path("out")) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda tasks: run_tasks(tasks, Shelf(Path("out"))), runs))
    assert (len(edits), list_files("out")) == (4, [f"{seed}.png" for seed in range(4)])


def test_unsupported_inputs_are_named(command):
    Path("a.exr").write_bytes(struct.pack("<2i", 20000630, 2) + bytes(100))
    tifffile.imwrite("a.tif", np.zeros((8, 8, 3), np.float32), photometric="rgb")
    numbered_clip(Path("a.mp4"), 2)
    Path("jobs.csv").write_text("image\nhttp://127.0.0.1/a.jpg\n")
    url_error = "http://127.0.0.1/a.jpg is a URL"
    causes = {"a.exr": "OpenEXR", "a.tif": "floating-point", "a.mp4": "video (MP4)", "jobs.csv": url_error}
    for name, cause in (causes | {"http://127.0.0.1/a.jpg": url_error}).items():
        assert cause in command(name, "Melt", "-o", "out").err


def test_help_shows_whole_option_names_in_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for words in (["edit"], ["eval", "generate"]):
        text = run(*words, "--help").out
        assert "--critic-key-env" in text and "…" not in text


def test_an_invalid_mask_is_refused_before_the_model_loads(command, loads):
    photo((512, 512)).save("a.png")
    Image.new("L", (100, 100), 255).save("mask.png")
    error = command("a.png", "Melt", "-o", "b.png", "--mask", "mask.png").err
    assert "100×100" in error and "512×512" in error and not loads
