"""No result is lost, mixed up or computed twice."""

import errno
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from physicedit_diffusers.editing.hub.sources import locate
from physicedit_diffusers.fitting import machine
from physicedit_diffusers.jobs import shelf
from physicedit_diffusers.jobs.results import read_record
from tests.small_models import photo

pytestmark = pytest.mark.usefixtures("here")
QUICK = ("--steps", 1, "--no-reasoning")


def shoot(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(exist_ok=True)
        photo(seed=seed).save(name)


def contents(folder="out"):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*.*")}


def test_a_second_folder_or_seed_replaces_nothing(command, edits):
    shoot("100APPLE/IMG_1.jpg", "101APPLE/IMG_1.jpg")
    runs = [("100APPLE",), ("101APPLE",), ("100APPLE", "--seed", 1)]
    kept = {}
    for folder, *options in runs * 2:
        assert command(folder, "Let it snow!", "-o", "out", *QUICK, *options).code == 0
        assert kept.items() <= (kept := contents()).items()
    assert len(edits) == 3
    assert sorted(name[:-11] for name in kept if name != "IMG_1.png") == [
        "IMG_1.100APPLE.let-it-snow",
        "IMG_1.101APPLE.let-it-snow",
    ]


def test_a_list_can_be_reordered_and_shortened(command, edits):
    shoot("x/front.png", "y/front.png")
    rows = ["x/front.png,Melt", "y/front.png,Melt", "y/front.png,Burn", "out/x/front.png,Cool"]
    for listed in (rows, rows[::-1], rows[1:2], rows[2:]):
        Path("jobs.csv").write_text("\n".join(["image,instruction", *listed]))
        assert command("jobs.csv", "-o", "out", *QUICK).code == 0
    assert edits == ["Melt", "Melt", "Burn", "Cool"]
    records = {name: read_record(Path("out", name)) for name in contents()}
    assert all(Path(name).name.startswith(record["source"].removesuffix("png")) for name, record in records.items())
    assert sorted(record["instructions"] for record in records.values()) == [
        ["Burn"],
        ["Melt"],
        ["Melt"],
        ["Melt", "Cool"],
    ]


def test_a_row_edits_its_own_rows_result_when_the_name_is_taken(command, edits):
    shoot("a.jpg", "b.jpg")
    Path("out").mkdir()
    command("b.jpg", "Burn", "-o", "out/a.png", *QUICK)
    Path("jobs.csv").write_text(
        "image,instruction,output\nout/a.png,Cool,last.png\na.jpg,Melt,\ngone.jpg,Melt,\nout/gone.png,Cool,"
    )
    done = command("jobs.csv", "-o", "out", *QUICK)
    assert read_record(Path("out/last.png"))["instructions"] == ["Melt", "Cool"]
    assert "gone.png, which could not be made" in done.err.split("2 edited, 0 already finished, 2 failed.")[1]


@pytest.mark.parametrize("name", ["o.png", "o.jpg", "o.tif", "o.webp"])
def test_only_an_unretouched_result_of_the_same_photo_is_replaced(command, edits, name):
    shoot("a.png", "b.png")
    command("a.png", "Melt", "-o", name, *QUICK)
    assert "is replaced" in command("a.png", "Burn", "-o", name, *QUICK).err
    assert "another photo, a.png" in command("b.png", "Burn", "-o", name, *QUICK).err

    Path(name).write_bytes(retouched := Path(name).read_bytes() + b"changed by an editor")
    assert "changed since" in command("a.png", "Melt", "-o", name, *QUICK).err
    assert "1 already finished" in command("a.png", "Burn", "-o", name, *QUICK).err
    assert (Path(name).read_bytes(), len(edits)) == (retouched, 2)


@pytest.mark.parametrize("name", ["o.png", "o.jpg", "o.tif", "o.webp"])
@pytest.mark.filterwarnings("ignore:.*(Truncated|Corrupt|larger than file)")
def test_half_a_result_is_made_again(command, edits, name):
    shoot("a.png")
    command("a.png", "Melt", "-o", name, *QUICK)
    whole = Path(name).read_bytes()
    for length in (0, 3000, len(whole) - 100):
        Path(name).write_bytes(whole[:length])
        assert command("a.png", "Melt", "-o", name, *QUICK).code == 0
        assert Path(name).read_bytes() == whole


def test_a_model_is_all_that_decides_its_output(command, edits, small_base):
    shoot("a.png")
    base = Path(shutil.copytree(small_base, "moved"))
    command("a.png", "Melt", "-o", "o.png", *QUICK)
    for note in ("README.md", "vae/.DS_Store"):
        (base / note).write_text("new")
    assert "1 already finished" in command("a.png", "Melt", "-o", "o.png", *QUICK, "--base", base).err
    config = base / "scheduler/scheduler_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_shift": 2}))
    assert "is replaced" in command("a.png", "Melt", "-o", "o.png", *QUICK, "--base", base).err


def test_awkward_files_fail_alone(command, edits, monkeypatch):
    long = "灯" * 82
    shoot("in/z.png", "in/z.compare.png", f"in/{long}.png", "in/~a.png", "in/\x1b[31mred.png", "in/cut.webp")
    Path("in/cut.webp").write_bytes(Path("in/cut.webp").read_bytes()[:-200])
    Path("in/loop.png").symlink_to("loop.png")
    photo().resize((2000, 2000)).save("in/huge.jpg")
    monkeypatch.setattr(machine, "free_ram", lambda: 10**7)
    done = command("in", "Melt", "-o", "out", *QUICK, "--compare")
    failures = done.err.split("5 edited, 0 already finished, 3 failed.\n")[1].splitlines()
    assert [line.split()[1].rstrip(":") for line in failures] == ["in/cut.webp", "in/huge.jpg", "in/loop.png"]
    assert "\x1b" not in done.err + done.out
    assert read_record(Path("out/z.compare.png"))["source"] == "z.compare.png"
    assert len(before := contents()) == 10
    assert "0 edited, 5 already finished" in command("in", "Melt", "-o", "out", *QUICK, "--compare").err
    assert contents() == before


def test_a_full_disk_stops_the_run(command, edits, monkeypatch):
    def fail(*arguments, **named):
        raise OSError(errno.ENOSPC, "No space left on device")

    shoot(*(f"in/{number}.png" for number in range(5)))
    with monkeypatch.context() as patch:
        patch.setattr(shelf.tempfile, "TemporaryFile", fail)
        assert "No space left" in command("in", "Melt", "-o", "out", *QUICK).err
    assert not edits
    monkeypatch.setattr(shelf, "write_result", fail)
    assert "No space left" in command("in", "Melt", "-o", "out", *QUICK).err
    assert len(edits) <= 2  # the next may have begun while the first was written
    assert not contents()


def test_a_comparison_comes_later_with_no_edit_and_follows_its_result(command, edits):
    shoot("a.png")
    for options in ((), ("--compare",), ("--compare", "--seed", 1)):
        assert command("a.png", "Melt", "-o", "o.png", *QUICK, *options).code == 0
        if options:
            assert Image.open("o.compare.png").crop((98, 0, 194, 64)).tobytes() == Image.open("o.png").tobytes()
    assert len(edits) == 2


def test_results_of_release_0_1_0_are_known_under_their_names(command, edits, small_base, small_checkpoint):
    shoot("x/front.png", "y/front.png")
    Path("out").mkdir()
    model = {"base": locate(small_base).identity, "checkpoint": locate(small_checkpoint).identity, "speed": None}
    settings = {"num_inference_steps": 1, "true_cfg_scale": 4.0, "negative_prompt": "", "height": None, "width": None}
    for source, name in (("x/front.png", "out/front.png"), ("y/front.png", "out/front.2.png")):
        digest = hashlib.sha256(Path(source).read_bytes()).hexdigest()
        inputs = [digest, "Melt", 0, False, model | settings | {"max_reasoning_tokens": 4}]
        record = {"format_version": 1, "fingerprint": hashlib.sha256(json.dumps(inputs).encode()).hexdigest()}
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", f"<physicedit:Record>{json.dumps(record)}</physicedit:Record>")
        photo().save(name, pnginfo=text)
    before = contents()
    Path("jobs.csv").write_text("image\ny/front.png\nx/front.png")
    assert "2 already finished" in command("jobs.csv", "Melt", "-o", "out", *QUICK).err
    assert "1 already finished" in command("x/front.png", "Melt", "-o", "out/front.png", *QUICK).err
    assert "--overwrite" in command("x/front.png", "Burn", "-o", "out/front.png", *QUICK).err
    assert (contents(), edits) == (before, [])
