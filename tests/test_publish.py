import json
import os
from functools import partial
from unittest import mock

import pytest
import torch
from datasets import load_dataset
from huggingface_hub import HfFileSystem

from physicedit_diffusers import PhysicEditPipeline, TransitionQueryAdapter
from physicedit_diffusers.data.packing import pack
from physicedit_diffusers.editing import publishing
from physicedit_diffusers.editing.hub import contents
from physicedit_diffusers.editing.publishing import plan_upload, upload
from tests.command_line import run
from tests.data.examples import PROVENANCE, example
from tests.hub_uploads import serve_writable_hub
from tests.small_models import edit

CONFIGS = "configs: [{config_name: default, data_files: [{split: train, path: own/train-*}]}]"
CARDS = {"dataset": f"---\n{CONFIGS}\n---\nload OWNER/REPO", "space": "---\nsdk: gradio\n---\nOWNER/REPO"}


@pytest.fixture
def hub(tmp_path):
    with serve_writable_hub(tmp_path / "cache") as hub:
        yield hub


def make_folder(tmp_path, kind="model", base="owner/base"):
    folder = tmp_path / kind
    (folder / ".work").mkdir(parents=True)
    for name, text in {
        "README.md": CARDS.get(kind, "OWNER/REPO"),
        ".env": "x",
        ".work/a": "x",
        "a[1].bin": "x",
    }.items():
        (folder / name).write_text(text)
    if kind == "model":
        (folder / "model_index.json").write_text(json.dumps({"base_model": base}))
    return folder


@pytest.mark.parametrize("kind", ["model", "dataset", "space"])
def test_each_kind_goes_up_privately_without_hidden_files(hub, tmp_path, kind):
    assert run("publish", make_folder(tmp_path, kind), "me/thing").code == 0
    _, files = hub.repos[kind, "me/thing"]["main"]
    assert set(files) - {"model_index.json"} == {"README.md", "a[1].bin"}
    assert files["README.md"].endswith(b"me/thing")
    assert hub.private["me/thing"]


def test_a_dataset_that_is_published_again_has_just_its_new_rows(hub, tmp_path, monkeypatch):
    def publish(rows):
        pack(map(example, map(str, range(rows))), tmp_path / "dataset", PROVENANCE)
        return run("publish", tmp_path / "dataset", "me/clips")

    def ids(**options):
        return sorted(row["id"] for split in load_dataset("me/clips", **options).values() for row in split)

    monkeypatch.setattr(publishing, "LARGE_UPLOAD", 0)
    publish(2)
    with mock.patch("huggingface_hub.HfApi.create_commit", side_effect=ConnectionError):
        assert publish(4).code == 1
    assert ids() == ["0", "1"]

    hub.requests.clear()
    assert "Removed" in publish(4).out
    assert not [request for request in hub.requests if request[1].startswith("/storage/")]
    HfFileSystem.clear_instance_cache()
    assert ids() == ids(streaming=True) == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("kind", "outdated"),
    [
        ("model", [contents.LORA_FILE, contents.TEACHER_FILE]),
        ("model", [f"{part}/old.json" for part in (*contents.BASE_COMPONENTS, *contents.COMPACT_FOLDERS.values())]),
        ("dataset", ["data/images/optical/validation-0.parquet", "own/train-0.csv"]),
        ("space", ["physicedit_diffusers/old.py"]),
    ],
)
def test_an_earlier_uploads_parts_go_and_the_owners_files_stay(hub, tmp_path, kind, outdated):
    folder, own = make_folder(tmp_path, kind), ["LICENSE", "assets/banner.png", "data/notes.txt"]
    for name in outdated + own:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    upload(plan_upload(folder, "me/thing"))
    for name in outdated + own:
        (folder / name).unlink()
    assert sorted(upload(plan_upload(folder, "me/thing")).removed) == sorted(outdated)
    assert set(hub.repos[kind, "me/thing"]["main"][1]) - {"model_index.json"} == {"README.md", "a[1].bin", *own}


@pytest.mark.parametrize(("suggested", "booked"), [("zero-a10g", "zero-a10g"), ("a100-large", None), ("null", None)])
def test_a_new_space_books_the_free_gpu_and_never_a_paid_one_unasked(hub, tmp_path, suggested, booked):
    folder = make_folder(tmp_path, "space")
    (folder / "README.md").write_text(f"---\nsdk: gradio\nsuggested_hardware: {suggested}\n---\n")
    run("publish", folder, "me/space")
    assert hub.hardware == {"me/space": booked}
    run("publish", folder, "me/space", "--hardware", "l4x1")
    assert run("publish", folder, "me/space").code == 0
    assert hub.hardware == {"me/space": "l4x1"}


def test_a_free_account_is_told_which_hardware_it_can_have(hub, tmp_path):
    hub.is_free_account, command = True, ("publish", make_folder(tmp_path, "space"), "me/space")
    assert "pass --hardware zero-a10g" in run(*command).err
    assert "must be one of" in run(*command, "--hardware", "zerogpu").err
    assert run(*command, "--hardware", "zero-a10g").code == 0
    assert "is for a Space" in run("publish", make_folder(tmp_path), "me/model", "--hardware", "l4x1").err


def test_a_public_repo_needs_the_flag(hub, tmp_path):
    folder = make_folder(tmp_path)
    upload(plan_upload(folder, "me/thing"))
    upload(plan_upload(folder, "me/thing", public=True))
    assert not hub.private["me/thing"]
    with pytest.raises(ValueError, match="--public"):
        upload(plan_upload(folder, "me/thing"))


def test_a_dry_run_sends_nothing(hub, tmp_path):
    result = run("publish", make_folder(tmp_path), "me/thing", "--dry-run")
    assert "a[1].bin" in result.out
    assert "3 files" in result.out
    assert not hub.requests


def test_token_and_permission(hub, tmp_path, monkeypatch):
    plan = plan_upload(make_folder(tmp_path), "me/thing")
    with mock.patch.dict(os.environ, HF_TOKEN="hf_read"), pytest.raises(PermissionError, match="write to me"):
        upload(plan)
    monkeypatch.setattr("physicedit_diffusers.editing.publishing.get_token", lambda: None)
    with pytest.raises(PermissionError, match="hf auth login"):
        upload(plan)


def test_folders_that_others_could_not_use(tmp_path):
    assert "local folder" in run("publish", make_folder(tmp_path, base=str(tmp_path)), "me/thing", "--dry-run").err
    assert "no finished" in run("publish", tmp_path, "me/thing", "--dry-run").err


def test_push_to_hub_round_trips(hub, pipe, small_base):
    hub.add("owner/base", small_base)
    pipe.push_to_hub("me/pipeline", base="owner/base")
    pipe.transition_adapter.push_to_hub("me/adapter")
    assert hub.private == {"me/pipeline": True, "me/adapter": True}

    adapter = TransitionQueryAdapter.from_pretrained("me/adapter")
    assert torch.equal(edit(PhysicEditPipeline.from_pretrained("me/pipeline")), edit(pipe))
    assert torch.equal(edit(PhysicEditPipeline.from_pipe(pipe, transition_adapter=adapter)), edit(pipe))


def test_push_to_hub_makes_the_same_checks(hub, pipe, small_base):
    with pytest.raises(ValueError, match="local folder"):
        pipe.push_to_hub("me/local", base=str(small_base))
    assert not hub.private
    hub.private["me/public"] = False
    for push in (partial(pipe.push_to_hub, base="owner/base"), pipe.transition_adapter.push_to_hub):
        with pytest.raises(ValueError, match="exists and is public"):
            push("me/public")
    assert not hub.repos
