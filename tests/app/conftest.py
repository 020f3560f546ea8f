from unittest import mock

import pytest
from gradio_client import Client

from physicedit_diffusers.app.editor import Editor
from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving
from tests.app.visitors import REASONING_TOKENS, Gate
from tests.browser import browser, visit  # noqa: F401
from tests.small_models import photo


@pytest.fixture(scope="package")
def served_pipe(load_pipe):
    return load_pipe()


@pytest.fixture(scope="package")
def running(served_pipe):
    with (
        mock.patch("physicedit_diffusers.app.server.SWEEP_SECONDS", 0.1),
        serving(served_pipe, Model(), stream=Editor(served_pipe, REASONING_TOKENS).stream) as served,
    ):
        yield served


@pytest.fixture
def server(running):
    yield running
    running.desk.queue.close()  # which leaves none of this test's edits to the next


@pytest.fixture
def url(server):
    return server.local_url


@pytest.fixture
def gate(served_pipe):
    gate = Gate()
    with served_pipe.transformer.register_forward_hook(gate):
        yield gate
        gate.open()


@pytest.fixture
def connect(tmp_path):
    clients = []

    def connect(url, **options):
        clients.append(Client(url, verbose=False, analytics_enabled=False, download_files=tmp_path / "got", **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def upload(tmp_path):
    photo().save(tmp_path / "photo.png")
    return tmp_path / "photo.png"
