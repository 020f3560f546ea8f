"""The quantised bases that people already have."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.speed.int8 import group_size, in_int8
from physicedit_diffusers.editing.speed.offloading import Placement, place
from physicedit_diffusers.editing.speed.products import linear_of
from physicedit_diffusers.fitting import loading
from physicedit_diffusers.fitting.footprint import Work
from physicedit_diffusers.fitting.loading import form_of, load_pipeline
from physicedit_diffusers.fitting.planner import plan
from physicedit_diffusers.jobs.results import read_record
from tests.command_line import run
from tests.simulated_gpu import CPU, CUDA, simulated_gpu
from tests.small_models import edit, photo, relative_error


def is_a_blocks_matrix(key, weight):
    return key.startswith("transformer_blocks") and weight.ndim == 2


def write_gguf(weights, path, vector_type="F32"):
    gguf = pytest.importorskip("gguf")
    writer, kind = gguf.GGUFWriter(path := path.with_suffix(".gguf"), "qwen_image"), gguf.GGMLQuantizationType.Q8_0
    for key, weight in weights.items():
        if is_a_blocks_matrix(key, weight):
            writer.add_tensor(key, gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
        elif weight.ndim == 1 and len(weight) % 32 == 0:
            raw_dtype = gguf.GGMLQuantizationType[vector_type]
            writer.add_tensor(key, gguf.quantize(weight.numpy(), raw_dtype), raw_dtype=raw_dtype)
        else:
            writer.add_tensor(key, weight.numpy())
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    return path


def write_convrot(weights, path):
    """With a marker for each layer, and the prefix of ComfyUI's own saves."""
    for key, weight in [pair for pair in weights.items() if is_a_blocks_matrix(*pair)]:
        layer = in_int8(linear_of(weight, None), CPU, torch.float32)
        marker = {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": group_size(weight.shape[1])}
        weights |= {key: layer.weight.data, f"{key}_scale": layer.scale.data}
        weights[key.replace("weight", "comfy_quant")] = torch.tensor(list(json.dumps(marker).encode())).byte()
    save_file({f"model.diffusion_model.{key}": weight for key, weight in weights.items()}, path)
    return path


def write_fp8(weights, path):
    """With all markers in the header."""
    layers = {}
    for key, weight in [pair for pair in weights.items() if is_a_blocks_matrix(*pair)]:
        scale = weight.abs().max() / 448
        weights |= {key: (weight / scale).to(torch.float8_e4m3fn), f"{key}_scale": scale}
        layers[key.removesuffix(".weight")] = {"format": "float8_e4m3fn", "full_precision_matrix_mult": True}
    save_file(weights, path, {"_quantization_metadata": json.dumps({"layers": layers})})
    return path


@pytest.fixture
def weights(small_base):
    return load_file(small_base / "transformer/diffusion_pytorch_model.safetensors")


@pytest.fixture(scope="module")
def checkpoint(pipe, small_base, tmp_path_factory):
    pipe.save_pretrained(folder := tmp_path_factory.mktemp("checkpoint"), base=str(small_base))
    return folder


@pytest.mark.parametrize(("write", "form"), [(write_gguf, "GGUF"), (write_convrot, "ComfyUI"), (write_fp8, "ComfyUI")])
def test_a_transformers_file_edits_from_python_and_the_command(pipe, weights, checkpoint, tmp_path, write, form):
    file = write(weights, tmp_path / "model.safetensors")
    loaded = PhysicEditPipeline.from_pretrained(checkpoint, transformer=file)
    assert relative_error(edit(loaded), edit(pipe)) < 0.04
    assert "the base is quantised" in loaded.optimize("fast")[0]
    assert relative_error(edit(loaded), edit(pipe)) < 0.04
    with simulated_gpu():
        place(loaded, Placement(0, 1), CUDA)
        assert relative_error(edit(loaded).cpu(), edit(pipe)) < 0.04

    photo().save(tmp_path / "in.png")
    options = ("--base", file, "--checkpoint", checkpoint, "--steps", 2, "--no-reasoning", "--speed", "fast")
    assert run("edit", tmp_path / "in.png", "Melt", "-o", tmp_path / "out.png", *options).code == 0
    assert read_record(tmp_path / "out.png")["form"] == f"bfloat16, {form} transformer"


@pytest.mark.parametrize("vector_type", ["BF16", "Q8_0"])
def test_a_gguf_may_store_its_vectors_in_any_type(pipe, weights, checkpoint, tmp_path, vector_type):
    loaded = PhysicEditPipeline.from_pretrained(
        checkpoint, transformer=write_gguf(weights, tmp_path / "a", vector_type)
    )
    assert relative_error(edit(loaded), edit(pipe)) < 0.04


def test_a_file_of_2511_is_known_by_its_mark(weights, small_base, tmp_path):
    save_file(weights | {"__index_timestep_zero__": torch.zeros(0)}, tmp_path / "model.safetensors")
    pipe = PhysicEditPipeline.from_pretrained(small_base, transformer=tmp_path / "model.safetensors")
    assert pipe.transformer.config.zero_cond_t


def test_files_that_cannot_be_read_are_named(weights, small_base, small_checkpoint, tmp_path):
    save_file({key: weight.to(torch.float8_e4m3fn) for key, weight in weights.items()}, tmp_path / "old.safetensors")
    cut = write_gguf(weights, tmp_path / "cut")
    cut.write_bytes(cut.read_bytes()[:9000])
    for file, cause in ((tmp_path / "old.safetensors", "older form"), (cut, "cut short"), (small_checkpoint, "lacks")):
        with pytest.raises(ValueError, match=cause):
            PhysicEditPipeline.from_pretrained(small_base, transformer=file)
    with pytest.raises(ValueError, match="`transformer=` beside its base"):
        PhysicEditPipeline.from_pretrained(cut)


@pytest.mark.parametrize(("speed", "placement"), [(None, None), ("fast", Placement(0, 1, 1))])
def test_a_whole_pipeline_in_nf4(pipe, small_base, small_checkpoint, tmp_path, monkeypatch, speed, placement):
    monkeypatch.setattr(
        loading,
        "plan",
        lambda *given, **options: replace(plan(*given, **options), placement=placement, loads_on_device=False),
    )
    nn = pytest.importorskip("bitsandbytes.nn")
    shutil.copytree(small_base, tmp_path / "nf4")
    for name, outside in (
        ("transformer", "img_in txt_in proj_out norm_out time_text_embed"),
        ("text_encoder", "visual lm_head"),
    ):
        (file,) = (tmp_path / "nf4" / name).glob("*.safetensors")
        stored = {key: weight.bfloat16() for key, weight in load_file(file).items()}
        for key, weight in list(stored.items()):
            if weight.ndim == 2 and not any(part in key for part in (*outside.split(), "embed_tokens")):
                small = nn.Params4bit(weight, False, quant_type="nf4", compress_statistics=False).to("cpu")
                stored |= {key: small.data} | {f"{key}.{k}": v for k, v in small.quant_state.as_dict(True).items()}
        save_file(stored, file.with_name("new"), {"format": "pt"})
        file.with_name("new").replace(file)
        settings = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
        settings |= {"bnb_4bit_compute_dtype": "bfloat16", "llm_int8_skip_modules": [*outside.split(), "model.visual"]}
        config = file.with_name("config.json")
        config.write_text(json.dumps(json.loads(config.read_text()) | {"quantization_config": settings}))

    with simulated_gpu():  # diffusers loads bitsandbytes' weights only where there is a GPU
        loaded = load_pipeline(str(tmp_path / "nf4"), str(small_checkpoint), Work(speed))
        assert relative_error(edit(loaded).cpu(), edit(pipe)) < 0.15
    assert form_of(loaded) == "bfloat16, 4-bit bitsandbytes transformer, 4-bit bitsandbytes encoder"
