import pytest

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.fitting import loading
from tests.command_line import run


@pytest.fixture
def command(small_base, small_checkpoint):
    model = ("--base", small_base, "--checkpoint", small_checkpoint, "--steps", 3, "--max-reasoning-tokens", 4)
    return lambda *arguments: run("edit", *model, *arguments)


@pytest.fixture
def loads(monkeypatch):
    loads, load = [], loading.load_pipeline
    monkeypatch.setattr(loading, "load_pipeline", lambda *given, **named: loads.append(1) or load(*given, **named))
    return loads


@pytest.fixture
def edits(monkeypatch, pipe):
    """The instruction of each picture that is computed. The shared pipeline stands in for loading one."""
    edits, call = [], PhysicEditPipeline.__call__

    def counted(self, *given, **named):
        edits.extend(named.get("prompt") or given[1:2])
        return call(self, *given, **named)

    monkeypatch.setattr(PhysicEditPipeline, "__call__", counted)
    monkeypatch.setattr(loading, "load_pipeline", lambda *given, **named: pipe)
    monkeypatch.setattr(pipe, "set_progress_bar_config", lambda **settings: None)
    return edits


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
