import shutil

import pytest

from physicedit_diffusers.training.features import FrozenEncoders
from physicedit_diffusers.training.run import train
from tests.training.runs import assert_same, open_run, saved


def test_cached_features_give_the_same_weights_without_the_encoders(configure, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    train(configure("plain", cache=None))
    train(configure("cold", cache=cache))
    entry = min(cache.rglob("*.safetensors"))
    entry.write_bytes(entry.read_bytes()[:-8])
    train(configure("cut", cache=cache))
    monkeypatch.delattr(FrozenEncoders, "encode")
    train(configure("warm", cache=cache))
    for name in ("cold", "cut", "warm"):
        assert_same(saved(tmp_path / name), saved(tmp_path / "plain"))


@pytest.fixture
def entry(configure):
    def entry(files=(b"source", b"target"), **changes):
        return open_run(configure(**changes)).trainer.batcher.cache.entry(list(files))

    return entry


def test_images_and_sizes_are_in_the_key(entry, settings):
    entries = [
        entry(),
        entry(files=(b"sourcet", b"arget")),
        entry(resolution=32),
        entry(source_resolution=32),
        entry(teacher=settings["teacher"] | {"structure_size": 48}),
    ]
    assert len(set(entries)) == len(entries)


def test_every_encoders_weights_are_in_the_key(configure):
    run = open_run(configure())
    identities = {run.encoders.identity()}
    for model in (run.pipe.vae, run.pipe.text_encoder.model.visual, run.encoders.structure_encoder):
        list(model.parameters())[-1].view(-1)[-1] += 1e-3
        identities.add(run.encoders.identity())
    run.pipe.vae.register_to_config(latents_mean=[0.0] * 16)
    assert len(identities | {run.encoders.identity()}) == 5


def test_variants_and_moved_encoders_share_entries(entry, small_base, tmp_path):
    moved = shutil.copytree(small_base, tmp_path / "moved")
    assert entry(base=str(moved), mixing="switch", reasoning=False, num_queries=8, seed=3) == entry()
