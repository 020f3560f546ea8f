"""When another library changes what it never promised, the error says so."""

from functools import wraps

import pytest
from diffusers import DiffusionPipeline

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing import compat
from tests.small_models import edit

NAMES_THE_VERSIONS = r"installed version \d.* tested with diffusers 0\.44"


def test_a_from_pretrained_with_other_variables_is_named(pipe, small_base, tmp_path, monkeypatch):
    pipe.save_pretrained(tmp_path, base=str(small_base))
    stock = DiffusionPipeline.from_pretrained.__func__
    monkeypatch.setattr(DiffusionPipeline, "from_pretrained", classmethod(wraps(stock)(lambda *a, **k: stock(*a, **k))))
    assert PhysicEditPipeline.from_pretrained(tmp_path).get_active_adapters() == ["physicedit"]
    monkeypatch.setattr(DiffusionPipeline, "from_pretrained", classmethod(lambda *a, **k: stock(*a, **k)))
    with pytest.raises(ImportError, match=NAMES_THE_VERSIONS):
        PhysicEditPipeline.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "diffusers.DiffusionPipeline._execution_device",
        "diffusers.CacheMixin._reset_stateful_cache",
        "diffusers.QwenImageEditPlusPipeline._callback_tensor_inputs",
        "diffusers.pipelines.qwenimage.pipeline_qwenimage_edit_plus.calculate_shift",
    ],
)
def test_a_missing_name_is_named(pipe, monkeypatch, name):
    monkeypatch.delattr(name)
    with pytest.raises(ImportError, match=f"{name.rpartition('.')[2]}.*{NAMES_THE_VERSIONS}"):
        edit(pipe)


def test_a_renamed_hook_is_not_taken_for_no_hook(pipe, monkeypatch):
    monkeypatch.setattr(compat, "add_hook_to_module", lambda module, hook: module)
    compat._check_hook_names.cache_clear()
    with pytest.raises(ImportError, match="`_hf_hook` of accelerate"):
        edit(pipe)
