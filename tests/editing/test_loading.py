"""Checkpoints."""

import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import save_file

from physicedit_diffusers import PhysicEditPipeline
from tests.hub_server import serve_hub
from tests.small_models import edit, relative_error, released_weights, save_released, small_transformer

LORA_KEY = "transformer_blocks.1.attn.to_k.lora_B.default.weight"
HEAD_KEY = "pipe.visual_thinking_adapter.head_vae.0.bias"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (LORA_KEY, None),
        (LORA_KEY, torch.zeros(32, 5)),
        (HEAD_KEY, None),
        (HEAD_KEY, torch.zeros(7)),
        ("transformer_blocks.0.attn.to_z.lora_A.default.weight", torch.zeros(4, 32)),
        ("surprise", torch.zeros(1)),
    ],
)
def test_a_faulty_key_is_named_and_changes_nothing(pipe, tmp_path, key, value):
    before, weights = edit(pipe), released_weights(seed=1) | {key: value}
    save_file({name: weight for name, weight in weights.items() if weight is not None}, tmp_path / "bad.safetensors")
    with pytest.raises(ValueError, match=key):
        pipe.load_physicedit(tmp_path / "bad.safetensors")
    assert torch.equal(edit(pipe), before)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"num_layers": 3}, "2 blocks"), ({"joint_attention_dim": 48}, "wide"), ({"num_attention_heads": 3}, "shape")],
)
def test_another_base_is_refused(load_pipe, change, cause):
    with pytest.raises(ValueError, match=cause):
        load_pipe(transformer=small_transformer(**change))


def test_a_second_checkpoint_replaces_the_first(load_pipe, small_base, tmp_path):
    other = save_released(tmp_path / "other.safetensors", seed=1)
    pipe = load_pipe()
    first = edit(pipe)
    pipe.load_physicedit(other)
    assert torch.equal(edit(pipe), edit(PhysicEditPipeline.from_pretrained(small_base, physicedit=str(other))))
    assert relative_error(edit(pipe), first) > 1e-3


def test_hub_ids(pipe, small_base, tmp_path):
    (tmp_path / "repo").mkdir()
    save_released(tmp_path / "repo/any [name].safetensors")
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("owner/base", small_base)
        hub.add("owner/one", tmp_path / "repo")
        save_released(tmp_path / "repo/second.safetensors", seed=1)
        hub.add("owner/two", tmp_path / "repo")
        loaded = PhysicEditPipeline.from_pretrained("owner/base")

        with pytest.raises(ValueError, match=r"weight_name.*any \[name\].safetensors, second.safetensors"):
            loaded.load_physicedit("owner/two")
        with pytest.raises(FileNotFoundError, match="owner/none"):
            loaded.load_physicedit("owner/none")
        for source, options in (("owner/one", {}), ("owner/two", {"weight_name": "any [name].safetensors"})):
            loaded.load_physicedit(source, **options)
            assert torch.equal(edit(loaded), edit(pipe))
        assert "second.safetensors" not in hub.downloads

        hub.requests.clear()
        cached = PhysicEditPipeline.from_pretrained("owner/base", local_files_only=True)
        cached.load_physicedit("owner/one", local_files_only=True)
        assert torch.equal(edit(cached), edit(pipe))
        assert not hub.requests


def test_components_rebuild_the_pipeline_with_its_resolutions(pipe):
    rebuilt = type(pipe)(**pipe.components)
    assert rebuilt.config.working_resolution == pipe.config.working_resolution != 1024
    assert torch.equal(edit(rebuilt), edit(pipe))


def test_a_pipeline_saves_after_its_code_was_loaded_again(pipe, small_base, tmp_path):
    pipe.save_pretrained(tmp_path / "model", base=str(small_base))
    options = {"custom_pipeline": str(tmp_path / "model"), "trust_remote_code": True}
    first, _ = (DiffusionPipeline.from_pretrained(small_base, **options) for _ in range(2))
    first.save_pretrained(tmp_path / "whole")
    assert torch.equal(edit(PhysicEditPipeline.from_pretrained(tmp_path / "whole")), edit(pipe))
