"""The docs' samples, run as written. A stand-in Hub serves small models under the real names."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from safetensors.torch import save_file

from physicedit_diffusers import __version__
from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving
from physicedit_diffusers.cli import app
from physicedit_diffusers.jobs.results import read_record
from tests.chat_server import ChatServer
from tests.command_line import run
from tests.data.clips import numbered_clip, write_clip
from tests.data.construction.models import physicist
from tests.data.release.tree import write_release
from tests.hub_uploads import serve_writable_hub
from tests.small_models import photo, random_lora

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("physicedit ")]


def run_commands(lines):
    for line in lines:
        result = run(*line)
        assert result.code == 0, (line, result.err[-1000:])


def run_python(page, changes=None, **names):
    """On the CPU, and without the time that compiling takes."""
    source = re.sub(r'(optimize\("\w+")', r"\1, compile=False", "\n".join(blocks(page, "python")))
    for old, new in ({'"cuda"': '"cpu"'} | (changes or {})).items():
        source = source.replace(old, new)
    exec(source, names)
    return names


@pytest.fixture
def hub(tmp_path, monkeypatch, small_base, small_checkpoint, small_dino, fresh_accelerate):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("photo", "cup", "table", "rocket")):
        photo(seed=seed).save(f"{name}.jpg")
    with serve_writable_hub(tmp_path / "cache") as hub:
        hub.add("Qwen/Qwen-Image-Edit-2509", small_base)
        hub.add("metazlb/PhysicEdit", small_checkpoint.parent)
        hub.add("facebook/dinov2-with-registers-base", small_dino)
        yield hub


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_links_exist(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("-")} <= options
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        linked = PAGES[page].parent / target if target else PAGES[page]
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_readme(hub):
    run_commands(commands("README"))
    assert run_python("README")["out"].images[0].size == Image.open("out.png").size == photo().size


def test_photos(hub):
    photo((48, 32)).save("edit.png")
    Image.linear_gradient("L").resize(photo().size).save("mask.png")
    run_commands(commands("photos"))
    run_python("photos")
    assert Image.open("whole.png").size == Image.open("out.png").size == photo().size


def test_machines(hub):
    run_commands(line for line in commands("machines") if "--base" not in line)
    assert "int8 transformer" in read_record(Path("out.png"))["form"]


@pytest.mark.parametrize("page", ["editing", "sandbox"])
def test_pages_that_edit(hub, page):
    assert run_python(page)["out"].images


def test_speed(hub, tmp_path):
    (weight_name,) = re.findall(r'weight_name="(.*)"', PAGES["speed"].read_text("utf-8"))
    (tmp_path / "lora" / weight_name).parent.mkdir(parents=True)
    save_file(random_lora(1), tmp_path / "lora" / weight_name)
    hub.add("lightx2v/Qwen-Image-Lightning", tmp_path / "lora")
    assert run_python("speed")["pipe"].num_timesteps == 4


def test_hub(hub):
    run_commands(commands("hub"))
    assert run_python("hub")["pipe"].transition_adapter is not None
    assert Path("whole/transformer").is_dir() > Path("small/transformer").is_dir()


def test_app(hub, pipe):
    with serving(pipe, Model()) as page:
        names = run_python("app", {'"http://127.0.0.1:7860"': f'"{page.local_url}", analytics_enabled=False'})
    assert Image.open(names["png"]).size == photo().size


def test_construction(hub):
    with ChatServer(lambda request: {"name": "rocket"}) as server:
        run_python("construction", {"http://127.0.0.1:8000/v1": server.url})
    assert len(server.requests) == 1


def test_dataset_training_and_evaluation(hub, pipe, tmp_path):
    hub.add("metazlb/PhysicTran38K", write_release(tmp_path / "release"), "dataset")
    numbered_clip(tmp_path / "ice.mov")
    run_commands(commands("dataset"))
    run_python("dataset")
    run_python("training", {"physictran": "kitchen"})
    models = {"BASE": "Qwen/Qwen-Image-Edit-2509", "CHECKPOINT": "metazlb/PhysicEdit", "Path": Path, "pipe": pipe}
    run_python("evaluation", {"my-dataset": "PhysicTran38K"}, **models)
    assert Path("runs/paper/model/pipeline.py").exists()
    assert list(Path("runs/cached/images").glob("*.png"))


def test_the_walkthrough(hub, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "dataset_scripts", "dataset_scripts")
    for seed in range(3):
        frames = [np.asarray(photo(seed=seed)).copy() for _ in range(9)]
        for index, frame in enumerate(frames):
            frame[24 : 26 + 2 * index, 40:56] = 255
        write_clip(tmp_path / f"my_clips/melting/IMG_000{seed}.MOV", frames[:1] * 9 + frames + frames[-1:] * 9)
    Path("dataset_scripts/footage.overrides.yaml").write_text(blocks("walkthrough", "yaml")[0])
    with ChatServer(physicist) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        run_commands(commands("walkthrough"))
    run_python("walkthrough")
    assert "A person changed 1 of" in Path("outputs/my_dataset/dataset/README.md").read_text("utf-8")
    assert '"split": "validation"' in Path("runs/check/run.json").read_text("utf-8")
    assert "Error ratio" in Path("report.html").read_text("utf-8")
    assert ("space", "OWNER/my-space") in hub.repos
    assert Image.open("out.png").size == photo().size


def test_the_changelog_starts_with_the_packages_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == __version__
    assert run("--version").out.strip() == __version__
