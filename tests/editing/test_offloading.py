"""A CPU offloads to itself, but sequential offloading empties the weights, and so does group offloading to disk."""

import pytest
from accelerate import cpu_offload

from physicedit_diffusers import PhysicEditPipeline
from tests.small_models import edit, relative_error

MODES = {
    "model": lambda pipe, _: pipe.enable_model_cpu_offload(device="cpu"),
    # What `enable_sequential_cpu_offload` does; its device name "cpu:0" trips accelerate.
    "sequential": lambda pipe, _: [cpu_offload(m, "cpu") for m in (pipe.text_encoder, pipe.transformer, pipe.vae)],
    "blocks": lambda pipe, disk: pipe.enable_group_offload("cpu", num_blocks_per_group=1, offload_to_disk_path=disk),
    "leaves": lambda pipe, disk: pipe.enable_group_offload("cpu", offload_type="leaf_level", offload_to_disk_path=disk),
}


@pytest.mark.parametrize("preset", [None, "exact", "fast"])
@pytest.mark.parametrize("mode", MODES)
def test_offloading_keeps_the_edit_and_its_reasoning(load_pipe, tmp_path, mode, preset):
    pipe = load_pipe()
    pipe.transition_adapter.query_offset.data.normal_()
    settings = {"source_interval": 2} if preset == "fast" else {}
    if preset:
        pipe.optimize(preset, compile=False, **settings)
    call = {"reasoning": True, "output_type": "pt", "keep_detail": False}
    expected = edit(pipe, **call)
    MODES[mode](pipe, str(tmp_path))
    if preset:
        pipe.optimize(preset, compile=False, **settings)  # only settings change now
    for _ in range(2):
        assert relative_error(edit(pipe, **call), expected) < 1e-5


def test_models_take_turns(load_pipe, monkeypatch):
    pipe, arrivals = load_pipe(), []
    pipe.enable_model_cpu_offload(device="cpu")
    for name in ("text_encoder", "transformer", "vae"):
        monkeypatch.setattr(getattr(pipe, name)._hf_hook, "pre_forward", recorder(arrivals, name))
    edit(pipe, reasoning=True, output_type="pt", num_inference_steps=1, true_cfg_scale=1)
    assert arrivals == ["text_encoder", "vae", "transformer", "vae"]


def recorder(arrivals, name):
    return lambda module, *args, **kwargs: (arrivals.append(name), (args, kwargs))[1]


def test_optimize_works_after_model_offloading_and_refuses_the_other_modes(load_pipe, pipe):
    swapped, sequential = load_pipe(), load_pipe()
    MODES["model"](swapped, None)
    swapped.optimize(compile=False)
    assert relative_error(edit(swapped), edit(pipe)) < 1e-5
    MODES["sequential"](sequential, None)
    with pytest.raises(ValueError, match="call `optimize` first"):
        sequential.optimize()
    assert relative_error(edit(sequential), edit(pipe)) < 1e-5


@pytest.mark.parametrize("mode", ["blocks", "leaves"])
def test_a_checkpoint_is_refused_after_offloading_to_disk(small_base, small_checkpoint, tmp_path, mode):
    pipe = PhysicEditPipeline.from_pretrained(small_base)
    MODES[mode](pipe, str(tmp_path))
    with pytest.raises(ValueError, match="offloaded to disk"):
        pipe.load_physicedit(small_checkpoint)
