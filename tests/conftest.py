"""Fixtures that all suites share."""

import os

import pytest
from hypothesis import settings

# The models are so small that more threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # `datasets` would report each load to a server
# The stand-in Hub needs no longer timeout, and httpcore2 overflows on one of more than 24 days.
os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_caches(tmp_path_factory, monkeypatch):
    """Converted models and fetched code stay out of the user's home."""
    folder = tmp_path_factory.mktemp("caches")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder))
    monkeypatch.setattr("diffusers.utils.dynamic_modules_utils.HF_MODULES_CACHE", str(folder.parent / "modules"))


@pytest.fixture(scope="session")
def small_base(tmp_path_factory):
    from tests.small_models import save_small_base

    return save_small_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def small_checkpoint(tmp_path_factory):
    from tests.small_models import save_released

    return save_released(tmp_path_factory.mktemp("checkpoint") / "released.safetensors")


@pytest.fixture(scope="session")
def load_pipe(small_base, small_checkpoint):
    """Makes a new pipeline with the checkpoint loaded."""
    from physicedit_diffusers import PhysicEditPipeline

    def load(**options):
        pipe = PhysicEditPipeline.from_pretrained(small_base, **options)
        pipe.load_physicedit(small_checkpoint)
        pipe.set_progress_bar_config(disable=True)
        return pipe

    return load


@pytest.fixture(scope="session")
def pipe(load_pipe):
    """Shared, so leave it as it is."""
    return load_pipe()


@pytest.fixture(scope="session")
def small_dino(tmp_path_factory):
    import torch
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    torch.manual_seed(0)
    config = Dinov2WithRegistersConfig(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=32)
    Dinov2WithRegistersModel(config).save_pretrained(folder := tmp_path_factory.mktemp("dino"))
    return folder


@pytest.fixture
def fresh_accelerate():
    """accelerate keeps one state for the whole process."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
