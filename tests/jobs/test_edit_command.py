import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from physicedit_diffusers.fitting.defaults import DEFAULT_BASE
from physicedit_diffusers.fitting.files import base_for
from physicedit_diffusers.jobs.results import AI_EDITED, read_record
from tests.command_line import run
from tests.hub_server import serve_hub
from tests.small_models import edit, photo, seeded


def test_the_result_is_the_pipelines(command, pipe, tmp_path):
    photo().save(tmp_path / "in.png")
    result = command(tmp_path / "in.png", "Melt it", "-o", tmp_path / "out.png", "--seed", 5, "--compare")
    (expected,) = edit(pipe, reasoning=True, generator=seeded(5), output_type="pil")
    assert result.out == f"{tmp_path / 'out.png'}\n"
    assert Image.open(tmp_path / "out.png").tobytes() == expected.tobytes()
    assert Image.open(tmp_path / "out.compare.png").size == (2 * 96 + 2, 64)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_results_say_how_they_were_made_and_not_where(command, tmp_path, suffix):
    exif, output = Image.Exif(), tmp_path / f"out.{suffix}"
    exif.get_ifd(0x8825).update({1: "N", 2: (48.0, 51.0, 24.0), 28: b"secret place"})
    photo().save(tmp_path / "in.jpg", exif=exif, xmp=b"secret place")
    instruction = "Melt </physicedit:Record> & 把\x1b[31m"
    result = command(tmp_path / "in.jpg", instruction, "-o", output, "--reasoning", "It drips.", "--seed", 3)

    record = read_record(output)
    assert (record["instruction"], record["seed"], record["reasoning"]) == (instruction, 3, "It drips.")
    assert AI_EDITED in "".join(ElementTree.fromstring(Image.open(output).info["xmp"]).itertext())
    assert not Image.open(output).getexif()
    assert b"secret place" not in output.read_bytes()
    assert str(tmp_path).encode() not in output.read_bytes()
    assert "\x1b[31m" not in result.err


def test_a_folder_goes_on_past_a_bad_photo_and_resumes(command, loads, tmp_path):
    (tmp_path / "in").mkdir()
    photo().save(tmp_path / "in/a.jpg")
    (tmp_path / "in/b.jpg").write_text("no photo")
    photo(seed=1).save(tmp_path / "in/c.png")
    arguments = (tmp_path / "in", "Melt it", "-o", tmp_path / "out")

    first = command(*arguments)
    assert (first.code, len(loads)) == (1, 1)
    assert "b.jpg cannot be read" in first.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.png", "c.png"]

    photo().save(tmp_path / "in/b.jpg")
    assert "1 edited, 2 already finished, 0 failed" in command(*arguments).err
    assert (command(*arguments).code, len(loads)) == (0, 2)


def test_other_files_are_never_lost(command, loads, tmp_path):
    for name in ("in.png", "holiday.png"):
        photo().save(tmp_path / name)
    (tmp_path / "link.png").hardlink_to(tmp_path / "in.png")
    for output in ("in.png", "link.png"):
        assert "never overwritten" in command(tmp_path / "in.png", "Melt", "-o", tmp_path / output, "--overwrite").err
    assert "--overwrite" in command(tmp_path / "in.png", "Melt", "-o", tmp_path / "holiday.png").err
    assert not loads
    assert command(tmp_path / "in.png", "Melt", "-o", tmp_path / "holiday.png", "--overwrite").code == 0


def test_a_model_that_does_not_load_ends_the_run(small_checkpoint, tmp_path):
    for name in ("a.png", "b.png"):
        photo().save(tmp_path / name)
    result = run("edit", tmp_path, "Melt", "-o", tmp_path / "out", "--base", tmp_path, "--checkpoint", small_checkpoint)
    assert (result.code, result.err.count("Error")) == (1, 1)
    assert "no Qwen-Image-Edit base" in result.err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "physicedit_diffusers", "edit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "huggingface_hub"}


def test_a_checkpoint_brings_its_own_base(pipe, small_base, small_checkpoint, tmp_path):
    photo().save(tmp_path / "in.png")
    pipe.save_pretrained(tmp_path / "small", base=str(small_base))
    pipe.save_pretrained(tmp_path / "whole")
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("owner/small", tmp_path / "small")
        hub.add("owner/released", small_checkpoint.parent)
        assert base_for("owner/small") == str(small_base)
        assert base_for("owner/released") == base_for(str(small_checkpoint)) == DEFAULT_BASE
    for name in ("small", "whole"):
        options = ("--checkpoint", tmp_path / name, "--steps", 1, "--no-reasoning")
        assert run("edit", tmp_path / "in.png", "Melt", "-o", tmp_path / f"{name}.png", *options).code == 0


def test_the_start_says_only_what_runs_where(pipe, small_base, tmp_path):
    photo().save(tmp_path / "in.png")
    pipe.save_pretrained(tmp_path / "model", base=str(small_base))
    arguments = ["edit", "in.png", "Melt", "-o", "out.png", "--checkpoint", "model", "--steps", "1", "--no-reasoning"]
    command = [sys.executable, "-m", "physicedit_diffusers", *arguments, "--device", "cpu"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    lines = done.stderr.splitlines()
    place, job = lines
    assert job == "in.png: Melt"
    assert place.startswith("Editing on the CPU")
