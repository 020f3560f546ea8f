"""What a visitor removes, or the server refuses, is deleted and is sent nowhere."""

from threading import Event
from threading import enumerate as list_threads

import pytest
from playwright.sync_api import expect

from physicedit_diffusers.app.desk import Offer
from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving
from physicedit_diffusers.critic import Critic
from tests.app.visitors import Visitor, eventually
from tests.chat_server import ChatServer, Fault
from tests.jobs.test_critic import PRINCIPLES


@pytest.mark.parametrize("fault", ["option", "reference"])
def test_a_refused_call_leaves_no_file(server, upload, tmp_path, fault):
    (broken := tmp_path / "broken.png").write_text("no image")
    existing = set(server.desk.folder.path.iterdir())
    call = {"steps": 999} if fault == "option" else {"files": {"reference": broken}}
    assert Visitor(server.local_url).edit(upload, **call).status_code == 400
    assert set(server.desk.folder.path.iterdir()) <= existing


def test_a_removed_photo_is_deleted(server, visit, upload):
    page = visit(server.local_url)
    expect(page.locator("main")).to_be_visible()
    page.locator("#photo-file").set_input_files(upload)
    expect(page.locator("#pictures")).to_contain_text(upload.name)
    visitor, address = Visitor(server.local_url), page.locator("#shown").get_attribute("src")
    assert visitor.get(address).is_success
    page.get_by_label("Remove the photo").click()
    eventually(lambda: not visitor.get(address).is_success)


def test_a_photo_that_an_edit_uses_is_kept(url, upload):
    visitor = Visitor(url)
    visitor.order(upload)
    (entry,) = visitor.ended()
    assert visitor.delete(f"pictures/{entry['photo']['id']}").is_success
    assert visitor.get(f"pictures/{entry['photo']['id']}/preview.jpg").is_success


@pytest.mark.parametrize("first_reply", [PRINCIPLES, Fault("500")])
def test_a_deleted_edit_is_not_sent_to_the_critic_again(served_pipe, upload, first_reply):
    is_deleted = Event()
    with (
        ChatServer(lambda request: is_deleted.wait(60) and first_reply) as endpoint,
        serving(served_pipe, Model(), Offer(critic=Critic("critic", endpoint.url))) as server,
    ):
        visitor = Visitor(server.local_url)
        (identifier,) = visitor.order(upload).json()
        eventually(lambda: endpoint.requests)
        (worker,) = (thread for thread in list_threads() if thread.name == f"edit-{identifier}")
        visitor.delete(f"edits/{identifier}")
        is_deleted.set()
        worker.join(60)
        assert not worker.is_alive() and len(endpoint.requests) == 1
