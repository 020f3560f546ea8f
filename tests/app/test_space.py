import os
import re
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from gradio_client import handle_file
from huggingface_hub import metadata_load
from packaging.requirements import Requirement
from PIL import Image
from playwright.sync_api import expect
from safetensors.torch import save_file

from physicedit_diffusers.app import space
from physicedit_diffusers.app.jobs import Job, Options
from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.pictures import Picture
from physicedit_diffusers.app.server import serving
from physicedit_diffusers.editing.publishing import plan_upload
from physicedit_diffusers.fitting.defaults import DEFAULT_BASE, LIGHTNING_LORA, RELEASED_CHECKPOINT
from physicedit_diffusers.fitting.loras import use_lightning_schedule
from tests.app import zero_gpu
from tests.app.visitors import Visitor
from tests.command_line import run
from tests.hub_server import serve_hub
from tests.small_models import edit, random_lora

ROOT = Path(__file__).parents[2]


def test_the_folder_is_a_complete_space(tmp_path):
    assert run("space", tmp_path / "space", "--checkpoint", "owner/model", "--weight-name", "a.safetensors").code == 0
    plan = plan_upload(tmp_path / "space", "owner/space")
    assert plan.repo_type == "space"
    assert {"app.py", "requirements.txt", "physicedit_diffusers/app/page/main.js"} <= plan.sizes.keys()
    assert metadata_load(tmp_path / "space/README.md")["sdk_version"].startswith("6.")
    assert metadata_load(tmp_path / "space/README.md")["suggested_hardware"] == "zero-a10g"
    assert Model.load(tmp_path / "space/model.yaml") == Model(checkpoint="owner/model", weight_name="a.safetensors")


def test_the_sandbox_books_no_gpu(tmp_path, monkeypatch, visit):
    assert run("space", tmp_path / "space", "--sandbox").code == 0
    assert "suggested_hardware" not in metadata_load(tmp_path / "space/README.md")

    def serve_one_visitor(pipeline, model, host):
        with serving(pipeline, model) as served:
            page = visit(served.local_url)
            expect(page.get_by_text("knows only simulated scenes")).to_be_visible()
            page.get_by_role("button", name="ball").click()
            page.get_by_text("and settings").click()
            page.get_by_label("Steps", exact=True).fill("2")
            page.get_by_role("button", name="Edit", exact=True).click()
            expect(page.get_by_role("status")).to_contain_text("Done")
            expect(page.get_by_label("Reasoning")).to_have_value(re.compile("Gravity"))
            page.close()

    registered = []
    monkeypatch.setattr(space, "serve", serve_one_visitor)
    space.run_space(tmp_path / "space", lambda function: registered.append(function), is_zero_gpu=True)
    assert len(registered) == 1


def test_a_local_model_is_refused(small_base, tmp_path):
    assert "Publish it" in run("space", tmp_path / "space", "--base", small_base).err


def test_the_requirements_cover_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = {Requirement(line).name for line in project["dependencies"] + project["optional-dependencies"]["app"]}
    lines = [line for line in (ROOT / "spaces/requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert needed - {Requirement(line).name for line in lines} == {"rich", "typer"}  # the command line's


def test_the_booking_follows_the_work():
    def seconds(reference=None, **options):
        return space.gpu_seconds(Job(photo, Options(**options), reference=reference))

    photo = Picture(Path("photo.jpg"), "photo.jpg", (4000, 3000))
    assert 3 * space.QUOTA_RATE * seconds(steps=4, guidance=1, reference=photo) <= zero_gpu.QUOTA
    assert seconds(fast=True, reasoning="So.") < seconds(fast=True) < seconds(guidance=1) < seconds() < seconds(photo)


@pytest.fixture
def on_zero_gpu(tmp_path, small_base, small_checkpoint):
    """The assembled Space's address, and the scheduler that it books with."""
    owner, repo, file = LIGHTNING_LORA.split("/", 2)
    (tmp_path / "lora" / file).parent.mkdir(parents=True)
    save_file(random_lora(1), tmp_path / "lora" / file)
    (tmp_path / "cgroup").write_text("0::/space\n")
    assert run("space", tmp_path / "space").code == 0
    with serve_hub(tmp_path / "cache") as hub, zero_gpu.Scheduler() as scheduler:
        hub.add(DEFAULT_BASE, small_base)
        hub.add(RELEASED_CHECKPOINT, small_checkpoint.parent)
        hub.add(f"{owner}/{repo}", tmp_path / "lora")
        threading.Thread(target=scheduler.serve_forever, args=[0.01], daemon=True).start()
        variables = os.environ | hub.environment | {"HOME": str(tmp_path), "SPACES_ZERO_GPU": "true"}
        variables |= {
            "SPACES_ZERO_DEVICE_API_URL": scheduler.url,
            "ZEROGPU_PROC_SELF_CGROUP_PATH": f"{tmp_path}/cgroup",
        }
        command = [sys.executable, zero_gpu.__file__]
        with subprocess.Popen(command, cwd=tmp_path / "space", env=variables, stdout=subprocess.PIPE, text=True) as app:
            try:
                yield next(line.split()[1] for line in app.stdout if line.startswith("Open ")), scheduler
            finally:
                app.terminate()
                scheduler.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU is Linux")
@pytest.mark.skipif(sys.version_info >= (3, 15), reason="`spaces` needs an older Python; `make test-floors` runs this")
def test_a_guest_gets_three_edits_a_day_on_zero_gpu(on_zero_gpu, load_pipe, connect, visit, upload, tmp_path):
    url, scheduler = on_zero_gpu
    guest = Visitor(url, {"X-IP-Token": "guest"})
    (broken := tmp_path / "broken.jpg").write_text("no image")
    assert guest.edit(broken).status_code == 400
    assert [path for path, _ in scheduler.calls] == ["/startup-report"]

    for _ in range(4):
        guest.order(upload, {"instruction": "Melt it"})
    *made, refused = guest.ended()
    assert [entry["state"] for entry in made] == ["done"] * 3
    assert "exceeded your ZeroGPU quota" in refused["status"]
    pipe = load_pipe(dtype=torch.bfloat16)
    pipe.load_lora_weights(random_lora(1))
    use_lightning_schedule(pipe)
    call = {"reasoning": made[0]["reasoning"], "num_inference_steps": 4, "true_cfg_scale": 1, "output_type": "pil"}
    assert np.array_equal(guest.result(made[0]), edit(pipe, **call)[0])

    client = connect(url, headers={"X-IP-Token": "program"})
    png, _ = client.predict(handle_file(upload), "Melt it", "It drips.", steps=3, speed="exact", api_name="/edit")
    assert np.array_equal(Image.open(png), edit(load_pipe(dtype=torch.bfloat16), output_type="pil")[0])
    assert scheduler.spent.keys() == {"guest", "program"}
    assert {query["fail"] for path, query in scheduler.calls if path == "/release"} == {"false"}

    page = visit(url)
    expect(page.locator("main")).to_be_visible()
    page.locator("#photo-file").set_input_files(upload)
    expect(page.locator("#cost")).to_contain_text(f"about {scheduler.spent['guest'] // 3} s")
    page.get_by_text("and settings").click()
    page.get_by_label("Lightning").uncheck()
    page.get_by_label("Fast").uncheck()
    expect(page.locator("#cost")).to_contain_text("log in")
