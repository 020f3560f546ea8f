"""Loading when the Hub is away, silent or breaking off."""

import shutil
import socket
from unittest import mock

import pytest
import torch
from huggingface_hub import constants, hf_api

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.hub import sources
from physicedit_diffusers.editing.hub.sources import is_hub_id, locate
from physicedit_diffusers.fitting.files import find_model
from tests.hub_server import Handler, serve_hub
from tests.small_models import edit


@pytest.fixture
def hub(tmp_path, small_base, small_checkpoint):
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("owner/base", small_base)
        hub.add("owner/checkpoint", small_checkpoint.parent)
        yield hub


def load():
    return PhysicEditPipeline.from_pretrained("owner/base", physicedit="owner/checkpoint")


def point_at(listener, monkeypatch):
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(hf_api.api, "endpoint", url)


def test_a_cache_without_trees_loads_offline(hub, pipe):
    load()
    trees = list(hub.cache.rglob("trees"))
    assert trees
    for folder in trees:
        shutil.rmtree(folder)
    with mock.patch.object(constants, "HF_HUB_OFFLINE", True):
        assert torch.equal(edit(load()), edit(pipe))


def test_a_model_stays_the_same_offline_and_with_a_new_card(hub, small_base, tmp_path):
    def identities():
        return find_model("owner/base", "owner/checkpoint").identities()

    load()
    before, folder = identities(), shutil.copytree(small_base, tmp_path / "base")
    for trees in list(hub.cache.rglob("trees")):
        shutil.rmtree(trees)
    with mock.patch.object(constants, "HF_HUB_OFFLINE", True):
        assert identities() == before
    for name, is_same in (("README.md", True), ("scheduler/scheduler_config.json", False)):
        (folder / name).write_text("{}")
        hub.add("owner/base", folder)
        assert (identities() == before) is is_same


def test_a_silent_hub_is_asked_once_and_then_the_cache_serves(hub, pipe):
    load()
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.MonkeyPatch.context() as patch:
        point_at(silent, patch)
        patch.setattr(sources, "SECONDS_WITH_A_CACHE", 0.1)
        patch.setattr(sources, "SECONDS_WITHOUT", 0.1)
        patch.setattr(sources, "model_info", asking := mock.Mock(wraps=sources.model_info))
        assert torch.equal(edit(load()), edit(pipe))
        assert asking.call_count == 1
        with pytest.raises(ConnectionError, match=r"owner/other is not cached.*cannot be reached.*Timeout"):
            locate("owner/other")


def test_a_refused_connection_does_not_read_like_a_typo(hub):
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        point_at(closed, patch)
        with pytest.raises(ConnectionError, match=r"the Hub at http://127.* cannot be reached"):
            load()


def test_a_download_that_keeps_breaking_off_says_so(hub, monkeypatch):
    class Cutting(Handler):
        def send_file(self, path, files, sha):
            if self.command == "HEAD" or not path.endswith(".safetensors"):
                return super().send_file(path, files, sha)
            self.close_connection = True
            self.send_response(200)
            self.send_header("Content-Length", len(files[path]))
            return self.end_headers()

    hub.RequestHandlerClass = Cutting
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda _: None)
    with pytest.raises(ConnectionError, match=r"keeps breaking off.*Try again"):
        load()


@pytest.mark.parametrize("name", ["model.gguf", "models/q4.gguf", "a/b.safetensors", "a/b/c", "./typo", "../a"])
def test_a_mistyped_path_never_goes_to_the_hub(name):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        is_hub_id(name)
