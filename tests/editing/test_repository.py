"""Exporting, saving, and loading through diffusers with nothing installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline, FlowMatchEulerDiscreteScheduler
from huggingface_hub import ModelCard
from peft import LoraConfig
from PIL import Image
from safetensors.torch import load_file

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.hub.bundle import join_modules
from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.fitting.loading import load_pipeline
from tests.command_line import run
from tests.hub_server import serve_hub
from tests.reference import REFERENCE, call_arguments
from tests.shared_files import needs_shared
from tests.small_models import edit, photo, relative_error, save_released, small_transformer


def load_without_the_package(work, base, checkpoint, image, call, scope):
    shutil.copytree(base, work / "base")
    image.save(work / "photo.png")
    (work / "call.json").write_text(json.dumps(call))
    assert run("export", checkpoint, work / "export", "--base", "owner/base").code == 0
    assert run("export", save_released(work / "other.safetensors", 1), work / "other", "--base", "owner/base").code == 0
    for fault in ("truncated", "newer"):
        shutil.copytree(work / "export", work / fault)
    lora = work / "truncated/pytorch_lora_weights.safetensors"
    lora.write_bytes(lora.read_bytes()[:-100])
    config = work / "newer/transition_adapter/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 3}))
    shutil.copytree(base, work / "deeper", copy_function=shutil.copyfile)
    small_transformer(num_layers=3).save_pretrained(work / "deeper/transformer")

    with serve_hub(work / "cache") as hub:
        hub.add("owner/base", base)
        hub.add("owner/export", work / "export")
        hub.add("owner/moved", work / "other")
        hub.add("owner/moved", work / "export", revision="v1")
        command = [sys.executable, Path(__file__).with_name("hub_user.py"), work, scope]
        done = subprocess.run(command, env=hub.environment, cwd=work, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert not any(name.startswith("teacher/") for name in hub.downloads)
    assert "might require" not in done.stderr
    return load_file(work / "latents.safetensors"), json.loads((work / "facts.json").read_text())


@pytest.fixture(scope="module")
def loaded_by_diffusers(tmp_path_factory, small_base, small_checkpoint):
    pytest.importorskip("torchao")
    call = {"prompt": "Melt it", "reasoning": "It drips.", "num_inference_steps": 3, "seed": 0}
    return load_without_the_package(tmp_path_factory.mktemp("hub"), small_base, small_checkpoint, photo(), call, "all")


def test_every_way_of_loading_gives_the_same_edit(loaded_by_diffusers, pipe):
    errors = {name: relative_error(latents, edit(pipe)) for name, latents in loaded_by_diffusers[0].items()}
    assert len(errors) == 9
    assert max(errors.values()) < 1e-5, errors


@pytest.mark.parametrize("call", ["A", "B"])
def test_options_are_honoured_and_faults_are_named(loaded_by_diffusers, call):
    facts = loaded_by_diffusers[1]
    assert facts[f"{call} dtypes"] == ["torch.bfloat16"]
    assert facts[f"{call} quantised"]
    assert facts[f"{call} own transformer"]
    assert "pytorch_lora_weights.safetensors is cut short" in facts[f"{call} truncated"]
    assert "format version 3" in facts[f"{call} newer"]
    assert "made for owner/base" in facts[f"{call} wrong base"]
    assert "TransitionQueryAdapter" in facts["adapter"]


@needs_shared
def test_an_export_of_the_reference_matches_the_authors(tmp_path):
    call = call_arguments("coffee")
    image, call["seed"] = Image.fromarray(call.pop("image")), call.pop("generator").initial_seed()
    checkpoint = REFERENCE / "checkpoint.safetensors"
    results, _ = load_without_the_package(tmp_path, REFERENCE / "base", checkpoint, image, call, "edits")
    expected = load_file(REFERENCE / "cases/coffee.safetensors")["latents_once"]
    assert max(relative_error(latents, expected) for latents in results.values()) < 1e-4
    assert read_checkpoint(tmp_path / "export").teacher.keys() == read_checkpoint(checkpoint).teacher.keys()


def test_export_needs_no_base_and_replaces_nothing(small_checkpoint, load_pipe, pipe, tmp_path):
    assert run("export", small_checkpoint, tmp_path / "out").code == 0
    assert ModelCard.load(tmp_path / "out/README.md").data.base_model == "Qwen/Qwen-Image-Edit-2509"
    assert "no empty folder" in run("export", small_checkpoint, tmp_path / "out").err
    other = load_pipe()
    other.load_physicedit(tmp_path / "out")
    assert torch.equal(edit(other), edit(pipe))
    other.load_lora_weights(tmp_path / "out", adapter_name="again")
    other.set_adapters(["physicedit", "again"], [0, 1])
    assert torch.equal(edit(other), edit(pipe))


@pytest.mark.parametrize("with_base", [True, False])
@pytest.mark.parametrize("fused", [True, False])
def test_saving_round_trips_with_any_alpha_and_schedule(load_pipe, small_base, tmp_path, with_base, fused):
    pipe = load_pipe()
    config = LoraConfig(r=2, lora_alpha=7, target_modules=["to_q", "img_in"], init_lora_weights=False)
    pipe.transformer.add_adapter(config, "extra")
    pipe.set_adapters(["physicedit", "extra"], [0.8, 1.0])
    pipe.scheduler = FlowMatchEulerDiscreteScheduler.from_config(pipe.scheduler.config, shift_terminal=0.2)
    pipe.transition_adapter.query_offset.data.normal_()
    if fused:
        pipe.fuse_lora()
    expected = edit(pipe)

    pipe.save_pretrained(tmp_path, base=None if with_base else str(small_base))

    assert (tmp_path / "transformer").exists() == with_base
    assert relative_error(edit(PhysicEditPipeline.from_pretrained(tmp_path)), expected) < 1e-5
    assert torch.equal(edit(pipe), expected)


def test_saving_over_the_folder_that_it_came_from(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    loaded = PhysicEditPipeline.from_pretrained(tmp_path)
    loaded.save_pretrained(tmp_path)
    for each in (loaded, PhysicEditPipeline.from_pretrained(tmp_path)):
        assert torch.equal(edit(each), edit(pipe))


def test_a_base_that_cannot_be_balanced_is_refused(pipe, small_base, tmp_path):
    pipe.save_pretrained(tmp_path, base=str(small_base))
    with pytest.raises(ValueError, match="custom_pipeline"):
        PhysicEditPipeline.from_pretrained(tmp_path, device_map="balanced")


def test_the_bundle_flattens_folders_in_order_and_rejects_clashing_names():
    sources = {"a.one": "from ..b.deep import (\n    two,\n)\nfrom .other import one\nfour = two * 2 * one\n"}
    bundle = join_modules(sources | {"a.other": "one = 1\n", "b.deep": "two = 2\n"})
    exec(bundle, namespace := {})
    assert namespace["four"] == 4
    with pytest.raises(ValueError, match="'resize'"):
        join_modules({"a": "from PIL import resize\n", "b": "def resize(): ...\n"})


def test_a_saved_scheduler_comes_with_its_checkpoint_and_goes_with_it(
    load_pipe, pipe, small_base, small_checkpoint, tmp_path
):
    changed, loaded = load_pipe(), load_pipe()
    changed.scheduler = FlowMatchEulerDiscreteScheduler.from_config(pipe.scheduler.config, shift_terminal=0.4)
    changed.save_pretrained(tmp_path / "saved", base=str(small_base))
    assert run("export", tmp_path / "saved", tmp_path / "exported").code == 0

    loaded.load_physicedit(tmp_path / "exported")
    custom = DiffusionPipeline.from_pretrained(
        small_base, custom_pipeline=str(tmp_path / "saved"), trust_remote_code=True
    )
    for each in (loaded, custom, load_pipeline(None, str(tmp_path / "saved"), device="cpu")):
        assert relative_error(edit(each), edit(changed)) < 1e-5 < 1e-3 < relative_error(edit(each), edit(pipe))
    own = PhysicEditPipeline.from_pretrained(tmp_path / "saved", scheduler=pipe.scheduler)
    loaded.load_physicedit(small_checkpoint)
    for each in (own, loaded):
        assert relative_error(edit(each), edit(pipe)) < 1e-5
