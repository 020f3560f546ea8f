"""`physicedit export --compact`, and every way of loading what it writes."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import load_file

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.speed.int8 import encoder_in_int8
from physicedit_diffusers.fitting import compacting
from physicedit_diffusers.fitting.loading import load_pipeline
from tests.command_line import run
from tests.hub_uploads import serve_writable_hub
from tests.simulated_gpu import simulated_gpu
from tests.small_models import edit, relative_error, save_released


@pytest.fixture(scope="module")
def export(small_base, small_checkpoint):
    return lambda folder, checkpoint=small_checkpoint: run(
        "export", checkpoint, folder, "--compact", "--base", small_base
    )


@pytest.fixture(scope="module")
def folder(export, tmp_path_factory):
    result = export(folder := tmp_path_factory.mktemp("compact") / "model")
    assert "Error of a layer's output: blocks 0." in result.err
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    return edit(PhysicEditPipeline.from_pretrained(folder))


def test_it_is_int8_with_an_int8_encoder(folder, expected, load_pipe, pipe):
    by_hand = load_pipe()
    by_hand.optimize("int8", compile=False)
    by_hand.text_encoder = encoder_in_int8(by_hand.text_encoder)
    assert torch.equal(edit(by_hand), expected)
    assert 0 < relative_error(expected, edit(pipe)) < 0.02
    errors = json.loads((folder / "conversion.json").read_text())["relative_error"]
    assert errors["modulation"]["worst"] < 0.005 < errors["blocks"]["worst"] < 0.02


def test_every_way_of_loading_gives_the_same_edit(folder, expected, small_base, load_pipe, tmp_path):
    on_a_base, code = load_pipe(), {"trust_remote_code": True}
    on_a_base.load_physicedit(folder)
    with serve_writable_hub(tmp_path / "cache") as hub:
        assert run("publish", folder, "me/compact").code == 0
        pipes = [
            on_a_base,
            PhysicEditPipeline.from_pretrained("me/compact"),
            DiffusionPipeline.from_pretrained("me/compact", **code),
            DiffusionPipeline.from_pretrained(str(folder), **code),
            DiffusionPipeline.from_pretrained(str(small_base), custom_pipeline="me/compact", **code),
            load_pipeline(None, "me/compact", device="cpu"),
        ]
    assert {path.split("/")[3] for _, path, _ in hub.requests if path.startswith("/api/models/")} == {"me"}
    for pipe in pipes:
        assert torch.equal(edit(pipe), expected)


def test_a_rerun_after_a_kill_keeps_what_is_done(export, folder, tmp_path, monkeypatch):
    written, write = [], compacting.write_weights

    def die_at_the_third(weights, path, **metadata):
        written.append(path)
        write(weights, path, **metadata)
        if len(written) == 3:
            shutil.copy(path, path.with_name(".left.partial"))  # as a kill would leave it
            raise OSError("killed")

    monkeypatch.setattr(compacting, "write_weights", die_at_the_third)
    assert export(tmp_path / "out").code == 1
    assert not (tmp_path / "out").exists()
    assert export(tmp_path / "out").code == 0

    assert len(written) == 1 + len(list(folder.glob("*_int8/*.safetensors")))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    names = {path.relative_to(folder) for path in folder.rglob("*")}
    assert {path.relative_to(tmp_path / "out") for path in (tmp_path / "out").rglob("*")} == names
    for name in (name for name in names if name.suffix == ".safetensors"):
        torch.testing.assert_close(load_file(tmp_path / "out" / name), load_file(folder / name), rtol=0, atol=0)


def test_a_gpu_converts_as_the_cpu_does(export, expected, tmp_path):
    with simulated_gpu() as gpu:
        assert export(tmp_path / "out").code == 0
    assert gpu.moved["gpu"]
    assert torch.equal(edit(PhysicEditPipeline.from_pretrained(tmp_path / "out")), expected)


def test_another_checkpoint_never_builds_on_a_draft(export, expected, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(compacting, "write_repository", lambda *_: Path(tmp_path / "absent").read_text())
        assert export(tmp_path / "out", save_released(tmp_path / "other.safetensors", seed=1)).code == 1
    assert export(tmp_path / "out").code == 0
    assert torch.equal(edit(PhysicEditPipeline.from_pretrained(tmp_path / "out")), expected)


def test_what_cannot_be_done_with_it_is_named(export, folder, small_checkpoint, tmp_path):
    assert "no empty folder" in export(folder).err
    assert "quantised already" in export(tmp_path / "twice", folder).err
    assert "a repo already" in run("export", folder, tmp_path / "plain").err
    with pytest.raises(ValueError, match="Give it as --checkpoint"):
        load_pipeline(str(folder), str(small_checkpoint))
    shutil.copytree(folder, tmp_path / "cut")
    (tmp_path / "cut/transformer_int8/block-01.safetensors").unlink()
    with pytest.raises(ValueError, match=r"transformer_blocks\.1\..* is missing"):
        PhysicEditPipeline.from_pretrained(tmp_path / "cut")


def test_only_a_compact_model_has_the_newer_format(folder, small_checkpoint, tmp_path):
    run("export", small_checkpoint, tmp_path)
    versions = [json.loads((each / "transition_adapter/config.json").read_text()) for each in (tmp_path, folder)]
    assert [config["format_version"] for config in versions] == [1, 2]
