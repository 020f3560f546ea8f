"""Several visitors on one server: the queue, the password, and what each can see."""

import socket

import pytest
from gradio_client import handle_file

from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving
from tests.app.visitors import BRIEF, Visitor, eventually
from tests.command_line import run


def test_visitors_take_turns_and_see_only_their_own(url, gate, upload):
    first, second = Visitor(url), Visitor(url)
    gate.hold()
    first.order(upload, variants=3)
    eventually(lambda: first.entries()[0]["state"] == "running")
    (identifier,) = second.order(upload).json()
    assert [entry["status"] for entry in second.entries()] == ["Waiting behind 1 other"]
    assert first.entries()[2]["status"] == "Waiting behind 3 others"
    assert (
        first.delete(f"edits/{identifier}").status_code == first.post(f"edits/{identifier}/cancel").status_code == 404
    )
    gate.open()
    assert [(entry["state"], entry["options"]["seed"]) for entry in first.ended()] == [("done", n) for n in range(3)]


def test_the_queue_has_an_end_and_no_visitor_fills_it(url, gate, upload):
    gate.hold()
    visitors = [Visitor(url) for _ in range(3)]
    for visitor in visitors[:2] * 2:
        assert visitor.order(upload, variants=4).is_success
    assert "8 edits under way" in visitors[0].order(upload).json()["error"]
    assert visitors[2].order(upload).is_success
    reply = visitors[2].order(upload)
    assert (reply.status_code, reply.json()["error"][:17]) == (503, "The queue is full")


def test_variants_reason_once(url, served_pipe, upload):
    visitor, tokens = Visitor(url), []
    with served_pipe.text_encoder.lm_head.register_forward_hook(lambda *_: tokens.append(1)):
        visitor.order(upload, BRIEF | {"reasoning": ""})
        alone = visitor.ended() and len(tokens)
        visitor.order(upload, BRIEF | {"reasoning": ""}, variants=2, with_plain=True)
        entries = visitor.ended()
    assert len(tokens) == 2 * alone
    assert [entry["reasoning"] for entry in entries] == [entries[0]["reasoning"]] * 3 + [""]
    assert len({entry["download"] for entry in entries}) == 4


def test_another_sites_page_is_refused(url, upload):
    assert Visitor(url, {"Origin": "http://127.0.0.1:1"}).edit(upload).status_code == 403
    assert Visitor(url, {"Origin": url.rstrip("/")}).edit(upload).status_code == 200


def test_the_password_guards_everything(pipe, connect, upload):
    with serving(pipe, Model(), password="open: sesame") as served:
        url, member = served.local_url, Visitor(served.local_url, auth=("anyone", "open: sesame"))
        picture = member.add(upload).json()["id"]
        file = served.desk.pictures.get(picture).file
        for stranger in (Visitor(url), Visitor(url, auth=("anyone", "wrong"))):
            for path in ("", "offer", "edits", f"pictures/{picture}/preview.jpg", "config", f"gradio_api/file={file}"):
                assert stranger.get(path).status_code == 401, path
            for path in ("edit", "edits", "pictures", "gradio_api/upload", "gradio_api/call/edit"):
                assert stranger.post(path, json={"data": []}).status_code == 401, path
        assert member.edit(upload).is_success
        client = connect(url, auth=("anyone", "open: sesame"))
        assert client.predict(handle_file(upload), api_name="/edit", **BRIEF)[1] == "It drips."
        client.close()


@pytest.mark.parametrize("password", [(), ("--password", "")])
def test_other_machines_need_a_password(monkeypatch, password):
    monkeypatch.delenv("PHYSICEDIT_PASSWORD", raising=False)
    assert "needs a password" in run("app", "--sandbox", "--host", "0.0.0.0", *password).err


def test_a_taken_port_is_named_before_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen there" in run("app", "--base", "./nothing", "--port", taken.getsockname()[1]).err
