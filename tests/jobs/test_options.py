"""References, variants, further LoRAs and several models, each against the same call from Python."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file

from physicedit_diffusers.editing.qwen.encoder import Encoder
from physicedit_diffusers.fitting.defaults import LIGHTNING_LORA
from physicedit_diffusers.jobs.results import read_record
from tests.command_line import run
from tests.hub_server import serve_hub
from tests.small_models import edit, photo, random_lora, seeded


@pytest.fixture(autouse=True)
def source(here):
    photo().save("a.png")


def pixels(image):
    return np.asarray(Image.open(image) if isinstance(image, str) else image).astype(float)


def expected(pipe, seed=0, **options):
    return pixels(edit(pipe, **{"reasoning": True, "generator": seeded(seed), "output_type": "pil"} | options)[0])


def test_variants_encode_once_and_equal_their_single_edits(command, edits, pipe, monkeypatch):
    encodings, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given: encodings.append(1) or encode(*given))
    photo(seed=1).save("r.png")
    arguments = ("a.png", "Melt it", "-o", "o.png", "--seed", 4, "--reference", "r.png")
    assert command(*arguments, "--variants", 3).out.split() == ["o.seed4.png", "o.seed5.png", "o.seed6.png"]
    assert len(encodings) == 2  # of the two guidance branches
    command(*arguments, "--variants", 4)
    assert "holds another result" in command(*arguments, "--variants", 4, "--steps", 1).err
    assert len(edits) == 4
    assert (pixels("o.seed5.png") == expected(pipe, 5, image=[photo(seed=1), photo()])).all()
    sheet = Image.open("o.variants.png").tobytes()
    assert all(Image.open(f"o.seed{seed}.png").crop((0, 0, 96, 1)).tobytes() in sheet for seed in range(4, 8))


def test_loras_have_their_weights(command, load_pipe):
    pipe = load_pipe()
    for name, seed in (("one", 2), ("two", 3)):
        save_file(random_lora(seed), f"{name}.safetensors")
        pipe.load_lora_weights(random_lora(seed), name)
    pipe.set_adapters(["one", "two"], [0.5, 1])
    command("a.png", "Melt it", "-o", "o.png", "--lora", "one.safetensors:0.5", "--lora", "two.safetensors")
    assert (pixels("o.png") == expected(pipe)).all()
    assert "gone.safetensors is no file" in command("a.png", "Melt", "-o", "p.png", "--lora", "gone.safetensors").err


def test_lightning_brings_its_lora_schedule_and_steps(small_base, small_checkpoint, load_pipe, here):
    owner, repo, file = LIGHTNING_LORA.split("/", 2)
    (here / "repo" / file).parent.mkdir(parents=True)
    save_file(random_lora(2), here / "repo" / file)
    shutil.copy(small_checkpoint, here / "repo/checkpoint.safetensors")
    with serve_hub(here / "cache") as hub:
        hub.add(f"{owner}/{repo}", here / "repo")
        model = ("--base", small_base, "--checkpoint", f"{owner}/{repo}", "--weight-name", "checkpoint.safetensors")
        assert run("edit", "a.png", "Melt it", "-o", "o.png", "--lightning", "--no-reasoning", *model).code == 0
    pipe = load_pipe()
    pipe.load_lora_weights(random_lora(2))
    pipe.scheduler.register_to_config(base_shift=math.log(3), max_shift=math.log(3), shift_terminal=None)
    assert (pixels("o.png") == expected(pipe, reasoning=False, num_inference_steps=4, true_cfg_scale=1)).all()


def test_a_lora_acts_on_the_compact_model_as_on_the_unchanged_one(command, small_base, small_checkpoint):
    save_file(random_lora(2), "one.safetensors")
    run("export", small_checkpoint, "compact", "--compact", "--base", small_base)
    rows = [
        f"a.png,{model}{lora[:3]}.png,{model},{lora}" for model in ("", "compact") for lora in ("", "one.safetensors:2")
    ]
    Path("jobs.csv").write_text("\n".join(["image,output,checkpoint,lora", *rows]).replace(",.png", ",plain.png"))
    done = command("jobs.csv", "Melt it", "-o", "out", "--no-reasoning", "--no-keep-detail")
    assert done.code == 0, done.err
    assert "int8" in read_record(Path("out/compactone.png"))["form"]
    error, effect = (
        np.linalg.norm(pixels(f"out/{name}.png") - pixels("out/one.png")) for name in ("compactone", "plain")
    )
    assert error < 1.2 * np.linalg.norm(pixels("out/compact.png") - pixels("out/plain.png")) < effect / 3
