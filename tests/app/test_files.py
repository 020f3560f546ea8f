import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from physicedit_diffusers.app import files
from tests.app.visitors import Visitor, eventually

HOLDER = """
from physicedit_diffusers.app.files import private_folder
with private_folder() as folder:
    (folder.path / "photo.jpg").touch()
    print(folder.path, flush=True)
    input()
"""


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL, signal.SIGINT])
def test_the_folder_goes_however_the_server_ends(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", HOLDER], text=True, start_new_session=True, **pipes) as holder:
        folder = Path(holder.stdout.readline().strip())
        assert (folder / "photo.jpg").exists() and folder.stat().st_mode & 0o777 == 0o700
        os.killpg(holder.pid, ending)  # as a terminal does
    eventually(lambda: not folder.exists())


def test_what_a_power_cut_left_goes_at_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    dead, alive, unrelated = (tmp_path / name for name in (f"{files.PREFIX}a", f"{files.PREFIX}b", "physicedit-notes"))
    for folder in (dead, alive, unrelated):
        folder.mkdir()
        os.utime(folder, (0, time.time() - 2 * files.LIFETIME))
    files.Folder(alive).sweep(in_use=[])
    with files.private_folder():
        pass
    assert set(tmp_path.iterdir()) == {alive, unrelated}


def test_an_edit_that_waits_keeps_its_photo(server, gate, upload, monkeypatch):
    visitor = Visitor(server.local_url)
    gate.hold()
    visitor.order(upload, variants=2)
    with monkeypatch.context() as patch:
        patch.setattr(server.desk.folder, "lifetime", 0)
        server.desk.history.expire()
    gate.open()
    assert [entry["state"] for entry in visitor.ended()] == ["done", "done"]


def test_a_full_folder_refuses_and_deleting_makes_room(server, upload, monkeypatch):
    visitor = Visitor(server.local_url)
    visitor.order(upload)
    (entry,) = visitor.ended()
    monkeypatch.setattr(server.desk.folder, "capacity", server.desk.folder.used())
    again = {"photo": entry["photo"]["id"], "options": entry["options"]}
    raw = visitor.post("gradio_api/upload", files={"files": b"x"})
    for reply in (visitor.add(upload), visitor.edit(upload), visitor.post("edits", json=again), raw):
        assert (reply.status_code, "no room" in reply.text) == (503, True)
    assert visitor.result(entry).size == Image.open(upload).size
    visitor.delete(f"edits/{entry['id']}")
    assert visitor.add(upload).is_success


@pytest.mark.parametrize("name", ["../../x.png", "照" * 200 + ".png", "no suffix", "a.p\\g"])
def test_an_uploads_name_is_only_a_label(server, upload, name):
    reply = Visitor(server.local_url).post("pictures", files={"file": (name, upload.read_bytes())})
    assert server.desk.pictures.get(reply.json()["id"]).file.parents[1] == server.desk.folder.path


def test_a_refused_upload_leaves_nothing(server, tmp_path):
    before = set(server.desk.folder.path.iterdir())
    Image.new("RGB", (400, 4)).save(tmp_path / "strip.png")
    (tmp_path / "shot.dng").write_text("raw")
    for name, cause in {"strip.png": "strip.png is too narrow", "shot.dng": "shot.dng is a camera's raw file"}.items():
        assert Visitor(server.local_url).add(tmp_path / name).json()["error"].startswith(cause)
    assert set(server.desk.folder.path.iterdir()) <= before
