"""Loading by recipe, with the small model on the simulated GPU."""

import shutil
from unittest import mock

import pytest
import torch
from safetensors.torch import save_file

from physicedit_diffusers.editing.speed.offloading import Placement
from physicedit_diffusers.fitting import compacting, loading, planner
from physicedit_diffusers.fitting.anatomy import anatomy_of
from physicedit_diffusers.fitting.files import find_model
from physicedit_diffusers.fitting.footprint import Form, Work, footprint
from physicedit_diffusers.fitting.loading import form_of, load_by_recipe, load_pipeline
from physicedit_diffusers.fitting.lora_names import find_loras
from physicedit_diffusers.fitting.machine import Machine
from physicedit_diffusers.fitting.planner import Recipe
from physicedit_diffusers.jobs.results import read_record
from tests.command_line import run
from tests.hub_server import serve_hub
from tests.simulated_gpu import CPU, CUDA, simulated_gpu
from tests.small_models import edit, emulates_fp8, photo, random_lora, relative_error

PLACEMENTS = {"resident": None, "turns": Placement(1), "streamed": Placement(0, 2, 1)}
CALL = {
    "reasoning": True,
    "num_inference_steps": 6,
    "output_type": "pt",
    "height": 32,
    "width": 32,
    "keep_detail": False,
}


@pytest.fixture(scope="module")
def model(small_base, small_checkpoint):
    return str(small_base), str(small_checkpoint)


@pytest.fixture(scope="module")
def compact_model(model, tmp_path_factory):
    compacting.export_compact(find_model(*model), folder := tmp_path_factory.mktemp("compact"))
    return None, str(folder)


def load(model, device, speed, placement=None, dtype=torch.float32, loras=()):
    files, form = find_model(*model), Form(dtype)
    recipe = Recipe(form, footprint(anatomy_of(files), form, Work()), placement)
    with mock.patch("physicedit_diffusers.editing.speed.presets.compile_obstacle", lambda _: "time"):
        return load_by_recipe(files, recipe, device, speed, loras)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(
    ("kind", "speed"),
    [
        *(("model", speed) for speed in (None, "exact", "int8", "fast")),
        ("compact_model", None),
        ("compact_model", "fast"),
    ],
)
def test_every_recipe_and_preset_gives_the_cpus_result(request, kind, speed, placement):
    model = request.getfixturevalue(kind)
    call = CALL | ({"reasoning": "It drips."} if kind == "compact_model" else {})  # random weights tip over easily
    expected = edit(load(model, CPU, speed), **call)
    with simulated_gpu() as gpu:
        pipe = load(model, CUDA, speed, PLACEMENTS[placement])
        results, held = [edit(pipe, **call).cpu()], gpu.live["gpu"]
        gpu.reset()
        results.append(edit(pipe, **call).cpu())
        assert gpu.live["gpu"] == held
        assert gpu.moved["host"] < 4 * expected.numel() + 100  # no weights go back
        assert pipe.reason(photo(), "Melt it", max_reasoning_tokens=3)
    assert torch.equal(*results)
    assert relative_error(results[0], expected) < (1e-5 if "int8" not in form_of(pipe) else 5e-3)


@pytest.mark.parametrize("placement", ["resident", "streamed"])
def test_a_lora_beside_the_compact_model_goes_with_its_layers(model, compact_model, tmp_path, placement):
    lora = random_lora(2) | {
        "transformer.proj_out.lora_A.weight": torch.ones(1, 32),
        "transformer.proj_out.lora_B.weight": torch.full((64, 1), 0.02),
    }
    save_file({key: value for key, value in lora.items() if "to_k" not in key}, tmp_path / "lora.safetensors")
    loras = find_loras([f"{tmp_path}:2"])
    with simulated_gpu():
        actual = edit(load(compact_model, CUDA, "int8", PLACEMENTS[placement], loras=loras)).cpu()
    expected, without = (edit(load(model, CPU, None, loras=given)) for given in (loras, ()))
    assert relative_error(actual, expected) < relative_error(without, expected) / 10


@emulates_fp8
@pytest.mark.parametrize("placement", ["resident", "streamed"])
@pytest.mark.parametrize("speed", ["fp8", "fast"])
def test_hopper_takes_fp8(model, speed, placement):
    pytest.importorskip("torchao")
    call = {"num_inference_steps": 6}
    expected = edit(load(model, CPU, "exact"), **call)
    with simulated_gpu(capability=(9, 0)):
        pipe = load(model, CUDA, speed, PLACEMENTS[placement], torch.bfloat16)
        assert relative_error(edit(pipe, **call).cpu(), expected) < 0.1
    assert form_of(pipe) == "bfloat16, fp8 transformer"


@pytest.mark.parametrize(("speed", "replays"), [(None, 0), ("exact", 18)])
def test_reasoning_has_one_attention_shape_for_all_tokens(model, pipe, speed, replays):
    with simulated_gpu(capability=(9, 0)) as gpu:
        text = load(model, CUDA, speed).reason(photo(), "Melt it", max_reasoning_tokens=20)
    assert text == pipe.reason(photo(), "Melt it", max_reasoning_tokens=20)
    assert len(gpu.attention_shapes) == 3  # the vision tower's, the request's and the tokens'
    assert gpu.replays == replays


def test_without_a_c_compiler_a_preset_runs_uncompiled_and_says_so(load_pipe, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with simulated_gpu(), mock.patch.object(torch, "compile", side_effect=AssertionError):
        pipe = load_pipe().to("cuda")
        assert pipe.optimize() in (["compilation, which needs a C compiler"], ["compilation, which needs Triton"])
        assert edit(pipe).isfinite().all()


@pytest.fixture
def small_card(monkeypatch):
    """One that the unchanged model does not fit."""
    fits = planner._fits
    monkeypatch.setattr(planner, "_fits", lambda *given: given[-1].form.is_compact and fits(*given))


def test_a_small_machine_converts_once_says_so_and_records_it(model, small_card, tmp_path):
    base, checkpoint = model
    photo().save(tmp_path / "in.png")
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("owner/base", base)
        options = ("--base", "owner/base", "--checkpoint", checkpoint, "--steps", 2, "--no-reasoning")
        first = run("edit", tmp_path / "in.png", "Melt", "-o", tmp_path / "a.png", *options)

        shutil.rmtree(hub.cache)  # the base is no longer needed, not even after its card has changed
        shutil.copytree(base, tmp_path / "base")
        (tmp_path / "base/README.md").write_text("News")
        hub.add("owner/base", tmp_path / "base")
        hub.downloads.clear()
        second = run("edit", tmp_path / "in.png", "Melt", "-o", tmp_path / "b.png", *options)
    assert "converted once and kept in" in first.err
    assert "compact 8-bit model" in second.err
    assert "converted once" not in second.err
    assert not any(name.endswith(".safetensors") for name in hub.downloads)
    assert read_record(tmp_path / "b.png")["form"].endswith("int8 transformer, int8 encoder")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("machine.memory_limits", lambda: [1000], "does not fit"),
        ("machine.shutil.disk_usage", lambda _: mock.Mock(free=1000), "GB of disk at"),
        ("loading.LARGE", 1000, "There is no GPU.*--device cpu"),
    ],
)
def test_refusals_come_before_any_weights(model, tmp_path, monkeypatch, name, value, cause):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(f"physicedit_diffusers.fitting.{name}", value)
    with serve_hub(tmp_path) as hub:
        hub.add("owner/base", model[0])
        with pytest.raises(ValueError, match=cause):
            load_pipeline("owner/base", model[1])
    assert all(name.endswith(".json") for name in hub.downloads)


def test_an_unusable_gpu_is_never_passed_over_in_silence(model, monkeypatch):
    monkeypatch.setattr(Machine, "detect", lambda _: Machine(CPU, 1e10, gpu_fault="The card cannot be used."))
    load_pipeline(*model, say=(said := []).append)
    assert said[0].startswith("The card cannot be used. Editing on the CPU")
    monkeypatch.setattr(loading, "LARGE", 1000)
    with pytest.raises(ValueError, match="The card cannot be used"):
        load_pipeline(*model)
