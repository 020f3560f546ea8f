"""`optimize`, and what combines with it. The table in docs/speed.md rests on these."""

import math
import weakref

import pytest
import torch
from diffusers import FirstBlockCacheConfig, FlowMatchEulerDiscreteScheduler
from PIL import Image
from torch._dynamo.testing import CompileCounterWithBackend

from physicedit_diffusers.editing.speed import presets
from physicedit_diffusers.editing.speed.conversion import CONVERTERS
from physicedit_diffusers.editing.speed.int8 import in_int8
from tests.small_models import edit, emulates_fp8, photo, random_lora, relative_error, seeded, small_transformer

EVERY_STEP = {"step_threshold": 1e-9, "source_interval": 1, "guidance_interval": 1, "warmup_steps": 0}
CALLS = [
    {},
    {"true_cfg_scale": 1},
    {"recurrent_queries": True},
    {"image": [photo((50, 90)), photo()], "num_images_per_prompt": 2},
    {"prompt": ["Melt", "Burn it down"], "callback_on_step_end": lambda *_: {}},
]


@pytest.fixture(scope="module")
def optimized(load_pipe):
    pipe = load_pipe()
    pipe.optimize(compile=False)
    return pipe


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("preset", "settings"), [("exact", {}), ("fast", EVERY_STEP)])
def test_exact_and_reuse_that_always_refreshes_equal_the_default_path(pipe, optimized, preset, settings, call):
    optimized.optimize(preset, compile=False, **settings)
    assert relative_error(edit(optimized, **call), edit(pipe, **call)) < 1e-5


@pytest.mark.parametrize(
    ("settings", "passes", "recalled"),
    [
        ({}, 24, 0),
        ({"step_threshold": 1e9}, 2 * 4, 0),  # steps 0, 1, 8 and the last
        ({"step_threshold": 1e9, "max_skipped_steps": 2}, 2 * 6, 0),
        ({"step_threshold": 1e9, "warmup_steps": 5}, 2 * 6, 0),
        ({"guidance_interval": 2}, 24 - 3, 0),
        ({"source_interval": 3}, 24, 2 * 8),
    ],
)
def test_each_reuse_saves_its_work_and_stays_close(pipe, optimized, monkeypatch, settings, passes, recalled):
    optimized.optimize("fast", compile=False, **EVERY_STEP | settings)
    for each in (pipe, optimized):
        monkeypatch.setattr(each, "scheduler", FlowMatchEulerDiscreteScheduler())  # which leaves the levels as given
    branches, mask = [], Image.new("L", (24, 8), 255).crop((0, 0, 96, 64))
    call = {"sigmas": [1 - step / 100 for step in range(12)], "height": 64, "width": 96}
    call["mask_image"] = mask if recalled else None
    with optimized.transformer.transformer_blocks[0].register_forward_pre_hook(lambda _, a: branches.extend(a[0])):
        result = edit(optimized, **call)
    assert (len(branches), sum(branch.recall for branch in branches)) == (passes, recalled)
    assert relative_error(result, edit(pipe, **call)) < 0.1


@pytest.mark.parametrize("call", CALLS)
def test_nothing_survives_from_one_fast_edit_to_the_next(optimized, call):
    optimized.optimize("fast", compile=False, source_interval=2)
    first = edit(optimized, num_inference_steps=8, **call)
    with pytest.raises(ZeroDivisionError):
        edit(optimized, prompt="Other", callback_on_step_end=lambda _, step, *__: {} if step < 1 else 1 / 0)
    assert torch.equal(edit(optimized, num_inference_steps=8, **call), first)


def test_a_fast_batch_equals_its_single_calls(optimized):
    optimized.optimize("fast", compile=False)
    call = {"num_inference_steps": 10, "callback_on_step_end": lambda *_: {}}
    batch = edit(optimized, prompt=["Melt", "Burn"], generator=[seeded(1), seeded()], **call)
    assert torch.equal(batch[1:], edit(optimized, prompt="Burn", **call))


def test_compiled_blocks_match_and_new_shapes_do_not_compile_again(pipe, load_pipe):
    compiled, counter = load_pipe(), CompileCounterWithBackend("inductor")
    compiled.optimize()
    with torch.compiler.set_stance(force_backend=counter):
        assert relative_error(edit(compiled), edit(pipe)) < 1e-5
        graphs = counter.frame_count
        for call in ({"prompt": "A longer instruction"}, {"height": 48, "width": 112}, {"image": [photo(), photo()]}):
            assert relative_error(edit(compiled, **call), edit(pipe, **call)) < 1e-5
        compiled.optimize("fast", source_interval=2)
        for side in (1, 20, 40):
            mask = Image.new("L", (96, 64))
            mask.paste(255, (0, 0, side, side))
            edit(compiled, mask_image=mask, height=64, width=96, sigmas=[1, 0.99, 0.1])
    assert counter.frame_count == graphs == 2


def test_a_cpu_leaves_out_fp8_and_says_so(load_pipe, pipe, caplog):
    other = load_pipe()
    (left_out,) = other.optimize("fp8", compile=False)
    assert "fp8" in left_out
    assert left_out in caplog.text
    assert relative_error(edit(other), edit(pipe)) < 1e-5


@emulates_fp8
def test_fp8_products_in_emulation(load_pipe, monkeypatch):
    pytest.importorskip("torchao")
    monkeypatch.setattr(presets, "_fp8_obstacle", lambda *_: None)
    monkeypatch.setattr("torchao.quantization.quant_api._check_hardware_support", lambda *_: None)
    pipe = load_pipe(dtype=torch.bfloat16)
    expected = edit(pipe)
    assert pipe.optimize("fp8", compile=False) == []
    block = pipe.transformer.transformer_blocks[0]
    assert block.image.qkv.weight.qdata.dtype == torch.float8_e4m3fn
    assert type(block.image.mlp_out.weight) is torch.nn.Parameter
    assert 0 < relative_error(edit(pipe), expected) < 0.1
    assert pipe.optimize("fast", compile=False) == []
    with pytest.raises(ValueError, match="already in fp8"):
        pipe.optimize("exact")


def test_the_lightning_recipe_merges_like_it_runs(load_pipe):
    pipe = load_pipe()
    pipe.load_lora_weights(random_lora(2), adapter_name="lightning")
    pipe.scheduler = FlowMatchEulerDiscreteScheduler.from_config(
        pipe.scheduler.config, base_shift=math.log(3), max_shift=math.log(3), shift_terminal=None
    )
    expected = edit(pipe, num_inference_steps=4, true_cfg_scale=1)
    assert pipe.scheduler.sigmas.tolist() == pytest.approx([1, 0.9, 0.75, 0.5, 0])
    pipe.optimize("fast", compile=False)
    assert relative_error(edit(pipe, num_inference_steps=4, true_cfg_scale=1), expected) < 1e-5


@pytest.mark.parametrize(
    "change",
    [
        lambda pipe, _: pipe.load_lora_weights(random_lora(1)),
        lambda pipe, path: pipe.load_physicedit(path),
        lambda pipe, path: pipe.save_pretrained(path),
        lambda pipe, _: pipe.set_adapters(["physicedit"], [0.5]),
        lambda pipe, _: pipe.disable_lora(),
        lambda pipe, _: pipe.unload_lora_weights(),
        lambda pipe, _: pipe.delete_adapters("physicedit"),
        lambda pipe, _: pipe.unfuse_lora(),
        lambda pipe, _: edit(pipe, attention_kwargs={"scale": 0.5}),
        lambda pipe, _: pipe.transformer.enable_cache(FirstBlockCacheConfig()),
    ],
)
def test_optimize_is_one_way(optimized, tmp_path, change):
    with pytest.raises(ValueError, match="for good"):
        change(optimized, tmp_path)


def test_diffusers_caches_work_on_the_default_path_only(load_pipe, pipe):
    cached = load_pipe()
    cached.transformer.enable_cache(FirstBlockCacheConfig(threshold=10))
    first = edit(cached)
    assert 0 < relative_error(first, edit(pipe)) < 0.5
    assert torch.equal(edit(cached), first)
    with pytest.raises(ValueError, match="disable_cache"):
        cached.optimize()


def test_a_chosen_attention_back_end_is_kept(load_pipe, pipe):
    other = load_pipe()
    other.transformer.set_attention_backend("_native_math")
    assert relative_error(edit(other), edit(pipe)) < 1e-5
    other.optimize(compile=False)
    assert other.transformer.transformer_blocks[0].attention_options["backend"] == "_native_math"
    assert relative_error(edit(other), edit(pipe)) < 1e-5


def test_a_quantised_base_takes_the_part_of_a_preset_that_applies(load_pipe, pipe):
    torchao = pytest.importorskip("torchao.quantization")
    from diffusers import PipelineQuantizationConfig, TorchAoConfig

    mapping = {"transformer": TorchAoConfig(torchao.Int8WeightOnlyConfig(version=2))}
    quantised = load_pipe(dtype=torch.float32, quantization_config=PipelineQuantizationConfig(quant_mapping=mapping))
    assert 0 < relative_error(edit(quantised), edit(pipe)) < 0.05
    expected = edit(quantised)
    assert "the base is quantised" in quantised.optimize("int8")[0]
    assert relative_error(edit(quantised), expected) < 1e-5


@pytest.mark.parametrize(
    ("preset", "settings"), [("fastest", {}), ("exact", {"source_interval": 2}), ("fast", {"source_interval": 0})]
)
def test_bad_settings_change_nothing(pipe, preset, settings):
    with pytest.raises(ValueError, match=r"preset|source_interval"):
        pipe.optimize(preset, **settings)
    assert not presets.is_optimized(pipe.transformer)


@pytest.mark.parametrize(("preset", "tolerance"), [("exact", 1e-5), ("int8", 5e-3), ("fast", 1e-5)])
def test_2511_runs_under_every_preset(load_pipe, preset, tolerance):
    torch.manual_seed(0)
    pipe = load_pipe(transformer=small_transformer(zero_cond_t=True))
    call = {"image": [photo((50, 90)), photo()], "num_images_per_prompt": 2}
    expected = edit(pipe, **call)
    pipe.optimize(preset, compile=False)
    assert relative_error(edit(pipe, **call), expected) < tolerance


def test_int8_follows_exact_and_cannot_be_undone(load_pipe, pipe):
    direct, stepwise = load_pipe(), load_pipe()
    stepwise.optimize("exact", compile=False)
    for each in (direct, stepwise):
        each.optimize("int8", compile=False)
        assert 1e-5 < relative_error(edit(each), edit(pipe)) < 5e-3
    assert direct.optimize("fast", compile=False) == []
    with pytest.raises(ValueError, match="already in int8"):
        direct.optimize("exact")


@pytest.mark.parametrize(
    ("capability", "products"), [((8, 6), "int8"), ((8, 9), "int8"), ((9, 0), "fp8"), ((12, 0), "int8")]
)
def test_fast_takes_the_best_8_bit_form(monkeypatch, capability, products):
    pytest.importorskip("torchao")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert presets.products_for("fast", torch.device("cuda"), torch.bfloat16) == (products, None)


def test_the_old_weights_go_as_the_new_ones_come(load_pipe, monkeypatch):
    pipe, alive = load_pipe(), []
    first = weakref.ref(pipe.transformer.transformer_blocks[0].attn.to_q.get_base_layer())
    monkeypatch.setitem(CONVERTERS, "int8", lambda *given: alive.append(first() is not None) or in_int8(*given))
    pipe.optimize("int8", compile=False)
    assert alive == [True] * 8 + [False] * 8
