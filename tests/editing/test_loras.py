"""What diffusers users do with LoRAs every day."""

import pytest
import torch
from diffusers import QwenImageEditPlusPipeline, QwenImageTransformer2DModel
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.fitting.lora_names import find_loras
from tests.small_models import edit, random_lora, relative_error, save_released

STYLE = random_lora(1)


def with_style(pipe, weights=STYLE, **options):
    pipe.load_lora_weights(weights, adapter_name="style", **options)
    return pipe


@pytest.fixture(scope="module")
def stacked(load_pipe):
    return edit(with_style(load_pipe()))


def test_a_second_lora_goes_on_top(load_pipe, pipe, stacked):
    other = with_style(load_pipe())
    other.set_adapters(["physicedit", "style"], [1, 1])
    assert torch.equal(edit(other), stacked)
    other.set_adapters(["physicedit", "style"], [1, 0])
    assert relative_error(edit(other), edit(pipe)) < 1e-6 < 1e-3 < relative_error(stacked, edit(pipe))


def spelt(prefix, down="lora_A.weight", up="lora_B.weight", dot=".", alpha=None):
    """With an alpha, the weights make up for it."""
    weights = {}
    for key, weight in STYLE.items():
        layer, side = key.removeprefix("transformer.").split(".lora_")
        name = prefix + layer.replace(".", dot)
        is_down = side.startswith("A")
        weights[f"{name}.{down if is_down else up}"] = weight * (4 / alpha if alpha and is_down else 1)
        weights |= {f"{name}.alpha": torch.tensor(alpha)} if alpha else {}
    return weights


KOHYA = {"down": "lora_down.weight", "up": "lora_up.weight", "alpha": 2.0}
SPELLINGS = {
    "bare": spelt(""),
    "peft": spelt("base_model.model."),
    "peft with its name": spelt("", "lora_A.default.weight", "lora_B.default.weight"),
    "diffusers with alphas": spelt("transformer.", alpha=8.0),
    "old diffusers": spelt("transformer.", "lora.down.weight", "lora.up.weight"),
    "ComfyUI": spelt("diffusion_model.", **KOHYA),
    "kohya": spelt("lora_unet_", dot="_", **KOHYA),
    "OneTrainer": spelt("transformer.", **KOHYA),
    "OneTrainer, flat": spelt("lora_transformer_", dot="_", **KOHYA),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_lora_gives_one_edit_however_it_is_spelt(load_pipe, stacked, tmp_path, spelling):
    save_file(SPELLINGS[spelling], tmp_path / "style.safetensors")
    assert relative_error(edit(with_style(load_pipe(), tmp_path / "style.safetensors")), stacked) < 1e-5


def test_the_alpha_in_a_files_metadata_counts(load_pipe, stacked, tmp_path):
    halved = {key.removeprefix("transformer."): weight / (2 if "_A" in key else 1) for key, weight in STYLE.items()}
    layers = sorted({key.split(".lora_")[0] for key in halved})
    settings = {"r": 4, "lora_alpha": 8, "target_modules": layers}
    QwenImageEditPlusPipeline.save_lora_weights(tmp_path, halved, transformer_lora_adapter_metadata=settings)
    assert relative_error(edit(with_style(load_pipe(), tmp_path)), stacked) < 1e-5


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("unet.down.lora_A.weight", "`unet.down.lora_A.weight` matches no layer"),
        ("lora_unet_img_in.dora_scale", "DoRA"),
        ("transformer.img_in.lora_magnitude_vector.weight", "DoRA"),
        ("lycoris_img_in.lokr_w1", "LoKr"),
        ("img_in.lora_A.weight", "lacks `transformer.img_in.lora_B.weight`"),
        ("img_in.diff_b", "no weight of a plain LoRA"),
    ],
)
def test_what_is_no_plain_lora_is_refused_in_a_line(pipe, key, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        pipe.load_lora_weights(STYLE | {key: torch.zeros(4, 64)})
    assert len(str(refusal.value)) < 200
    assert pipe.get_active_adapters() == ["physicedit"]


@pytest.mark.parametrize(
    "actions",
    [
        [lambda pipe: pipe.set_adapters("style")],
        [lambda pipe: pipe.fuse_lora(adapter_names=["style"])],
        [lambda pipe: pipe.fuse_lora(adapter_names=["style"]), lambda pipe: pipe.unload_lora_weights()],
        [lambda pipe: pipe.fuse_lora(), lambda pipe: pipe.unfuse_lora()],
        [lambda pipe: pipe.unload_lora_weights(), lambda pipe: pipe.fuse_lora(), with_style],
        [lambda pipe: pipe.set_adapters("style", 4), lambda p: p.fuse_lora(lora_scale=0.25, adapter_names=["style"])],
    ],
)
def test_the_checkpoints_lora_stays_at_work(load_pipe, stacked, actions):
    pipe = with_style(load_pipe())
    for action in actions:
        action(pipe)
    assert relative_error(edit(pipe), stacked) < 1e-5


def test_unloading_goes_back_to_physicedit(load_pipe, pipe):
    other = with_style(load_pipe())
    other.unload_lora_weights()
    assert torch.equal(edit(other), edit(pipe))


@pytest.mark.parametrize(
    "action",
    [
        lambda pipe: pipe.disable_lora(),
        lambda pipe: pipe.delete_adapters("physicedit"),
        lambda pipe: pipe.transformer.unload_lora(),
        lambda pipe: pipe.transformer.set_adapters("style"),
    ],
)
def test_half_a_model_is_refused(load_pipe, tmp_path, action):
    pipe = with_style(load_pipe())
    action(pipe)
    for use in (lambda: edit(pipe), lambda: pipe.save_pretrained(tmp_path), pipe.optimize):
        with pytest.raises(ValueError, match="its queries need it"):
            use()
    assert edit(pipe, transition_queries=False).isfinite().all()


def test_a_fused_and_unloaded_lora_is_never_lost(load_pipe, pipe, small_base, tmp_path):
    fused = load_pipe()
    fused.fuse_lora()
    fused.unload_lora_weights()
    with pytest.raises(ValueError, match="Leave out `base`"):
        fused.save_pretrained(tmp_path / "small", base=str(small_base))
    with pytest.raises(ValueError, match="fused into this transformer"):
        fused.load_physicedit(save_released(tmp_path / "other.safetensors", seed=1))
    fused.save_pretrained(tmp_path / "whole")
    assert relative_error(edit(PhysicEditPipeline.from_pretrained(tmp_path / "whole")), edit(pipe)) < 1e-5


def test_a_compiled_transformer_loads_swaps_saves_and_optimises(small_base, small_checkpoint, stacked, tmp_path):
    pipe = PhysicEditPipeline.from_pretrained(small_base)
    pipe.transformer = torch.compile(pipe.transformer, backend="eager")
    pipe.load_physicedit(small_checkpoint)
    with_style(with_style(pipe, random_lora(2)), hotswap=True)
    with torch.compiler.set_stance("force_eager"):
        assert relative_error(edit(pipe), stacked) < 1e-5
    pipe.save_pretrained(tmp_path)
    pipe.optimize(compile=False)
    for each in (pipe, PhysicEditPipeline.from_pretrained(tmp_path)):
        assert relative_error(edit(each), stacked) < 1e-5


def test_a_checkpoint_may_come_after_fp8_storage(load_pipe, small_base, small_checkpoint):
    later = PhysicEditPipeline.from_pretrained(small_base, dtype=torch.bfloat16)
    later.transformer.enable_layerwise_casting(storage_dtype=torch.float8_e4m3fn, compute_dtype=torch.bfloat16)
    later.load_physicedit(small_checkpoint)
    assert relative_error(edit(later), edit(load_pipe(dtype=torch.bfloat16))) < 0.05


def test_a_checkpoint_is_refused_after_offloading_to_disk(small_base, small_checkpoint, tmp_path):
    pipe = PhysicEditPipeline.from_pretrained(small_base)
    pipe.enable_group_offload("cpu", num_blocks_per_group=1, offload_to_disk_path=str(tmp_path))
    with pytest.raises(ValueError, match="before offloading"):
        pipe.load_physicedit(small_checkpoint)
    assert pipe.transition_adapter is None


@pytest.mark.parametrize(
    "settings", [{}, {"use_rslora": True, "alpha_pattern": {"to_v": 2}, "rank_pattern": {"to_v": 2}}]
)
@pytest.mark.parametrize("saver", ["peft", "transformer"])
def test_a_lora_has_the_scale_of_its_config(load_pipe, small_base, tmp_path, saver, settings):
    torch.manual_seed(1)
    transformer = QwenImageTransformer2DModel.from_pretrained(small_base / "transformer")
    config = LoraConfig(r=4, lora_alpha=16, target_modules=["to_v", "to_out.0"], init_lora_weights=False, **settings)
    if saver == "peft":
        get_peft_model(transformer, config).save_pretrained(tmp_path)
    else:
        transformer.add_adapter(config)
        transformer.save_lora_adapter(tmp_path)
    merged = load_pipe()
    for name, layer in transformer.named_modules():
        if hasattr(layer, "get_delta_weight"):
            merged.transformer.get_submodule(name).weight.data += layer.get_delta_weight("default").detach()
    for source in (tmp_path, find_loras([str(tmp_path)])[0].fetch()):
        assert relative_error(edit(with_style(load_pipe(), source)), edit(merged)) < 1e-5
