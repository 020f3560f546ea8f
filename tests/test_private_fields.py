"""No exported or published artifact names the home directory, the working directory or an endpoint's host."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from physicedit_diffusers.editing.public_fields import get_public_name
from physicedit_diffusers.jobs.results import read_record, save_result
from tests.chat_server import ChatServer, Fault
from tests.command_line import run
from tests.data.construction.conftest import Project
from tests.data.construction.models import physicist
from tests.evaluation.stand_ins import PICABENCH_ROWS, say_yes, write_picabench
from tests.hub_uploads import serve_writable_hub
from tests.small_models import photo

HOME, WORKING_DIRECTORY, DROPPED_CLIP = "home-of-a-user", "confidential-project", "private-clip"


@pytest.fixture
def home(tmp_path, monkeypatch, small_base, small_checkpoint):
    """Holds the models. The working directory is outside it."""
    for name in (HOME, WORKING_DIRECTORY):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / HOME))
    monkeypatch.chdir(tmp_path / WORKING_DIRECTORY)
    (tmp_path / HOME / "base").symlink_to(small_base)
    (tmp_path / HOME / "checkpoint.safetensors").symlink_to(small_checkpoint)
    return tmp_path / HOME


@pytest.fixture
def hub(tmp_path):
    with serve_writable_hub(tmp_path / "cache") as hub:
        yield hub


@pytest.fixture
def server():
    with ChatServer(lambda request: Fault("404")) as server:
        yield server


@pytest.fixture
def assert_no_private_text(home, server, tmp_path_factory):
    texts = HOME, WORKING_DIRECTORY, DROPPED_CLIP, urlsplit(server.url).netloc, str(tmp_path_factory.getbasetemp())

    def check(files):
        assert files
        assert [(name, text) for name, content in files.items() for text in texts if text.encode() in content] == []

    return check


def read_files(directory):
    return {str(path): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def publish_and_read(hub, directory, repo_type):
    assert run("publish", directory, "me/thing").code == 0
    return hub.repos[repo_type, "me/thing"]["main"][1]


def list_model_options(home):
    return "--base", home / "base", "--checkpoint", home / "checkpoint.safetensors", "--steps", 1


def test_results_and_their_sheets(home, server, assert_no_private_text):
    photo().save(home / "a.png")
    Path("jobs.csv").write_text("image,reference,reasoning\n~/a.png,~/a.png,It melts.\n")
    critic = "--critic", home / "critic-model", "--critic-url", server.url
    sheets = "--compare", "--change-map", "--variants", 2
    done = run("edit", "jobs.csv", "Melt", "-o", "out", *list_model_options(home), *critic, *sheets)
    assert urlsplit(server.url).netloc in done.err
    assert len(read_files("out")) == 7
    assert read_record(next(Path("out").rglob("a.seed0.png")))["review"]["critic"] == "critic-model"
    assert_no_private_text(read_files("out"))


def test_a_record_holds_only_listed_fields(tmp_path):
    save_result(photo(), tmp_path / "out.png", {"seed": 1, "new_field": str(tmp_path)})
    assert read_record(tmp_path / "out.png") == {"format_version": 1, "seed": 1}


def test_model_repositories(home, hub, load_pipe, assert_no_private_text):
    checkpoint = home / "checkpoint.safetensors"
    assert run("export", checkpoint, "exported/compact", "--base", home / "base", "--compact").code == 0
    assert run("export", checkpoint, "exported/adapter", "--base", "owner/base").code == 0
    load_pipe().save_pretrained("exported/whole")
    assert_no_private_text(read_files("exported"))

    config_file = Path("exported/compact/transformer_int8/config.json")  # as version 0.2.0 wrote it
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | {"_name_or_path": str(home / "base")}))
    assert_no_private_text(publish_and_read(hub, "exported/compact", "model"))


def test_a_space(home, hub, assert_no_private_text):
    assert run("space", "space").code == 0
    assert_no_private_text(publish_and_read(hub, "space", "space"))


def test_a_dataset(home, hub, server, assert_no_private_text):
    server.answer, project = physicist, Project(home, server)
    for name in ("first", "second", DROPPED_CLIP):
        project.add_clip(f"melting/{name}.mp4")
    project.overrule({"clip": f"melting/{DROPPED_CLIP}.mp4", "action": "drop"})
    project.build(annotation=project.chat | {"model": str(home / "served-model")})
    files = publish_and_read(hub, project.output / "dataset", "dataset")
    assert b"1 dropped" in files["README.md"] and b"melting/first.mp4" in files["report.jsonl"]
    assert_no_private_text(files)


def test_an_evaluation_report(home, server, assert_no_private_text):
    data = write_picabench(home / "picabench", PICABENCH_ROWS)
    critic = "--critic", home / "critic-model", "--critic-url", server.url
    run(
        "eval",
        "generate",
        "picabench",
        "--data",
        data,
        "-o",
        "run",
        *list_model_options(home),
        "--no-reasoning",
        *critic,
    )
    replies = iter([Fault("400")])
    server.answer = lambda request: next(replies, None) or say_yes(request)
    Path("judge.yaml").write_text(yaml.safe_dump({"model": str(home / "judge"), "base_url": server.url}))
    assert "incomplete" in run("eval", "score", "run", "--judge-config", "judge.yaml").err
    assert run("eval", "report", Path("run").resolve(), "-o", "shared/report.html").code == 0
    assert_no_private_text(read_files("shared"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen/Qwen3-VL-8B-Instruct", "Qwen/Qwen3-VL-8B-Instruct"),
        ("/srv/my models/judge/", "judge"),
        ("C:\\Users\\me\\judge", "judge"),
        ("~/judge", "judge"),
        ("https://example.com/bucket/rows?token=secret", "rows"),
    ],
)
def test_public_names(name, expected):
    assert get_public_name(name) == expected
