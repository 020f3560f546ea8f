import io
import re
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from playwright.sync_api import expect

from physicedit_diffusers.app.desk import Offer
from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving
from physicedit_diffusers.critic import Critic
from physicedit_diffusers.jobs.results import read_record
from tests.app.visitors import Visitor, eventually
from tests.browser import DESKTOP, both_widths, overflows_sideways
from tests.chat_server import ChatServer, Fault
from tests.small_models import edit, photo

MARKUP = "<img src=x onerror=document.title='run'>"
STEPS = 3


@pytest.fixture
def arrive(visit, url, upload):
    """A visitor who has added a photo and an instruction, and chosen few steps."""
    errors = []

    def arrive(screen=DESKTOP, address=url):
        page = visit(address, screen)
        page.on("pageerror", lambda error: errors.append(error))
        add_photo(page, upload)
        page.get_by_label("Instruction").fill("Melt it")
        page.get_by_text("and settings").click()
        page.get_by_label("Steps", exact=True).fill(str(STEPS))
        return page

    yield arrive
    assert not errors


def add_photo(page, path):
    expect(page.locator("main")).to_be_visible()
    page.locator("#photo-file").set_input_files(path)
    expect(page.locator("#pictures")).to_contain_text(path.name)


def says(page, status):
    expect(page.locator("#status")).to_contain_text(status)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def look_now(page):
    page.evaluate("document.onvisibilitychange()")


@pytest.fixture
def download(tmp_path):
    def download(page, number):
        says(page, f"Edit {number}: Done")
        with page.expect_download() as event:
            page.get_by_role("link", name="Download PNG").click()
        event.value.save_as(path := tmp_path / event.value.suggested_filename)
        return path

    return download


def test_reasoning_belongs_to_its_photo_and_instruction(arrive, download, pipe, tmp_path):
    page, corrected = arrive(), f"{MARKUP} It drips."
    reasoning, instruction = page.get_by_label("Reasoning"), page.get_by_label("Instruction")
    button(page, "Edit").click()
    written = read_record(download(page, 1))["reasoning"]
    expect(reasoning).to_have_value(written)

    reasoning.fill(corrected)
    instruction.fill("Freeze it")
    expect(reasoning).to_be_empty()
    instruction.fill("Melt it")
    page.reload()
    expect(reasoning).to_have_value(corrected)
    button(page, "Edit again").click()
    (expected,) = edit(pipe, reasoning=corrected, num_inference_steps=STEPS, output_type="pil")
    assert Image.open(download(page, 2)).tobytes() == expected.tobytes()

    photo(seed=1).save(tmp_path / "other.png")
    add_photo(page, tmp_path / "other.png")
    expect(reasoning).to_be_empty()
    button(page, "Edit").click()
    assert read_record(download(page, 3))["reasoning"] not in (written, corrected)
    page.get_by_role("radio").first.check()
    expect(reasoning).to_have_value(written)
    assert page.title() == "PhysicEdit"


def test_going_back_comparing_and_going_on(arrive, download, pipe, url, tmp_path):
    page = arrive()
    page.get_by_label("Variants", exact=True).fill("2")
    page.get_by_label("Also show the plain").check()
    button(page, "Edit").click()
    expect(page.locator("[data-state=done]")).to_have_count(3)
    expect(page.get_by_role("slider")).to_have_count(0)  # the whole result comes first
    page.get_by_label("Compare with").select_option(label="3. Plain base: Melt it")
    expect(page.locator("#captions")).to_have_text("Left: Result 3. Plain base: Melt itRight: Result 1. Melt it")

    tab = page.context.new_page()
    tab.goto(url)
    assert download(tab, 3).name == "photo-3-melt-it-plain-seed0.png"
    tab.get_by_role("radio").nth(1).check()
    second = download(tab, 2)
    assert second.name == "photo-2-melt-it-seed1.png"

    button(tab, "Edit this result").click()
    tab.get_by_label("Instruction").fill("Add the cup")
    tab.get_by_label("Reasoning").fill("It drips.")
    tab.get_by_text("and settings").click()
    tab.get_by_label("Seed", exact=True).fill("0")
    photo(seed=2).save(cup := tmp_path / "cup.png")
    tab.locator("#reference-file").set_input_files(cup)
    expect(tab.get_by_label("Reasoning")).to_be_empty()
    tab.get_by_label("Reasoning").fill("It drips.")
    button(tab, "Edit").click()
    (expected,) = edit(pipe, image=[cup, second], prompt="Add the cup", num_inference_steps=STEPS, output_type="pil")
    assert Image.open(download(tab, 4)).tobytes() == expected.tobytes()


def test_the_page_says_what_is_true_of_each_edit(arrive, gate):
    first, second = arrive(), arrive()
    button(second, "Edit").click()
    says(second, "Edit 1: Done")

    gate.hold(after=4)
    button(first, "Edit").click()
    expect(first.locator("#detail")).to_have_text(f"step 2 of {STEPS}")
    expect(first.locator("#shown")).to_have_attribute("src", re.compile("^data:image/jpeg"))
    button(second, "Edit again").click()
    says(second, "Edit 2: Waiting behind 1 other")
    expect(second.locator("#captions")).to_have_text("Photo")
    expect(second.get_by_role("link", name="Download PNG")).to_be_hidden()

    button(first, "Edit again").dblclick()
    says(first, "Edit 2: Waiting behind 2 others")
    button(first, "Cancel").click()
    says(first, "Edit 2: Cancelled")
    expect(first.get_by_role("radio")).to_have_count(2)
    first.get_by_role("radio").first.check()
    gate.error = torch.OutOfMemoryError()
    gate.open()
    says(first, "Edit 1 failed: The GPU ran out of memory")
    says(second, "Edit 2 failed: The GPU ran out of memory")

    gate.error = None
    button(first, "Edit again").click()
    says(first, "Edit 3: Done")


def test_a_server_that_stops_and_starts_again(arrive, served_pipe, gate):
    with serving(served_pipe, Model()) as served:
        page = arrive(address=served.local_url)
        page.get_by_label("Reasoning").fill("It drips.")
        gate.hold()
        button(page, "Edit").click()
        expect(button(page, "Cancel")).to_be_visible()
    gate.open()
    assert not served.desk.folder.path.exists()
    look_now(page)
    expect(page.locator("#offline")).to_contain_text("does not answer")
    expect(button(page, "Cancel")).to_be_hidden()
    with serving(served_pipe, Model(), port=urlsplit(served.local_url).port):
        look_now(page)
        expect(page.locator("#problem")).to_contain_text("Edit 1 is gone")
        expect(page.locator("#offline")).to_be_hidden()


def test_every_kind_of_file_expires(arrive, server, upload, monkeypatch):
    page, idle, folder, visitor = arrive(), arrive(), server.desk.folder.path, Visitor(server.local_url)
    page.locator("#reference-file").set_input_files(upload)
    button(page, "Paint a region").click()
    page.locator("canvas").click()
    button(page, "Use this region").click()
    button(page, "Edit").click()
    says(page, "Done")
    link = page.get_by_role("link", name="Download PNG").get_attribute("href")
    visitor.post("gradio_api/upload", files={"files": ("whole.png", upload.read_bytes())})
    with socket.create_connection(("127.0.0.1", urlsplit(server.local_url).port)) as cut:
        head = "POST /gradio_api/upload HTTP/1.1\r\nHost: x\r\nContent-Length: 999999\r\n"
        part = '--b\r\nContent-Disposition: form-data; name="files"; filename="cut.png"\r\n\r\n'
        cut.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n{part}".encode() + bytes(99_999))
        eventually(lambda: any(path.is_file() for path in folder.iterdir()))
    kinds = {"photo.png", "preview.jpg", "thumbnail.jpg", "edited.png", "whole.png"}
    assert kinds <= {path.name for path in folder.rglob("*")}

    monkeypatch.setattr(server.desk.folder, "lifetime", 0)
    eventually(lambda: not any(folder.iterdir()))
    assert "expired" in visitor.get(link).text
    look_now(page)
    expect(page.locator("#problem")).to_contain_text("Edit 1 is gone with its files")
    expect(page.get_by_role("img")).to_have_count(0)
    button(idle, "Edit").click()
    expect(idle.locator("#problem")).to_contain_text("The photo has expired")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")
def test_the_pages_examples_of_the_api_work(visit, url, tmp_path, monkeypatch):
    examples = visit(url).locator("#api")
    expect(examples).to_contain_text("curl")
    command, program = examples.text_content().split("\n\n")
    monkeypatch.chdir(tmp_path)
    photo().save("photo.jpg")
    subprocess.run(command, shell=True, check=True, capture_output=True)
    exec(program.replace(f'"{url}"', f'"{url}", analytics_enabled=False, download_files="."'), names := {})
    names["client"].close()
    assert Image.open("edited.png").tobytes() == Image.open(names["png"]).tobytes() != Image.open("photo.jpg").tobytes()


def test_cameras_files_are_shown_upright(visit, url, tmp_path):
    page, exif = visit(url), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("IMG_0001.HEIC", "scan.tif", "turned.jpg"):
        photo((192, 128)).save(tmp_path / name, exif=exif.tobytes())
        add_photo(page, tmp_path / name)
        assert page.locator("#shown").evaluate("i => i.decode().then(() => i.naturalHeight / i.naturalWidth)") == 1.5
    (tmp_path / "broken.jpg").write_text("no image")
    page.locator("#photo-file").set_input_files(tmp_path / "broken.jpg")
    expect(page.locator("#problem")).to_contain_text("broken.jpg cannot be read as an image")
    expect(page.locator("#pictures")).to_contain_text("turned.jpg")


@both_widths
def test_all_that_matters_is_in_view(arrive, screen):
    page = arrive(screen)
    page.get_by_label("Instruction").fill("Melt" * 200)
    page.get_by_text("Use the API").click()
    button(page, "Edit").click()
    says(page, "Done")
    for selector in ("#shown", "#status", "#reasoning", "#edit", "#download"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
    assert not overflows_sideways(page)
    expect(page.get_by_role("img", name="Result 1. Melt")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("Done")


def test_the_keyboard_is_enough(visit, url, upload, tmp_path):
    page = visit(url)

    def tab_to(selector, then=()):
        for _ in range(40):
            if page.locator(f"{selector}:focus").count():
                break
            page.keyboard.press("Tab")
        expect(page.locator(f"{selector}:focus")).to_have_count(1)
        for key in then:
            page.keyboard.press(key)

    expect(page.locator("main")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        tab_to("#add-photo", ["Enter"])
    chooser.value.set_files(upload)
    expect(page.get_by_label("Instruction")).to_be_focused()
    page.keyboard.type("Melt it")
    tab_to("#more summary", ["Enter"])
    tab_to("#paint", ["Enter"])
    tab_to("canvas", ["Shift+ArrowRight"] * 8)
    tab_to("[value=use]", ["Enter"])
    expect(page.locator("#pictures")).to_contain_text("Region")
    tab_to("[name=steps]", ["2", "Enter"])
    says(page, "Done")
    with page.expect_download() as event:
        tab_to("#download", ["Enter"])
    is_changed = (np.array(Image.open(io.BytesIO(event.value.path().read_bytes()))) != np.array(photo())).any(axis=2)
    assert is_changed[32, 50:76].any() and not is_changed[:, :40].any()
    tab_to("#compare", ["ArrowDown"])
    tab_to("#divider", ["ArrowLeft"])
    expect(page.get_by_role("slider", name="Divider")).to_have_value("49")
    tab_to("#delete", ["Enter"])
    expect(page.locator("#add-photo")).to_be_visible()


def test_a_critics_checks_stand_beside_the_result(arrive, served_pipe, gate, download):
    is_down = True

    def answer(request):
        if is_down:
            return Fault("refusal")
        if request.schema == "Expectations":
            return {"principles": [{"id": "a", "instruction": f"{MARKUP} It has melted."}]}
        verdict = "supported" if "It pools." in request.text else "contradicted"
        checks = [{"id": each, "result": verdict, "comment": MARKUP} for each in ("p1", "nothing_else")]
        return {"rule_checks": checks, "reasoning": "It pools."}

    with ChatServer(answer) as chat, serving(served_pipe, Model(), Offer(critic=Critic("judge", chat.url))) as served:
        page = arrive(address=served.local_url)
        expect(page.get_by_text("sent to judge at 127.0.0.1")).to_be_visible()
        page.get_by_label("Reasoning").fill("It floats.")
        assert not chat.requests
        button(page, "Edit").click()
        assert read_record(download(page, 1))["review"]["status"] == "unchecked"
        expect(page.locator("#verdict")).to_contain_text("Unchecked")

        is_down = False
        button(page, "Check again").click()
        record = read_record(download(page, 2))
        assert (record["reasoning"], record["review"]["status"]) == ("It pools.", "passed")
        assert gate.passes == 2 * 2 * STEPS  # the first attempt was not made again
        expect(page.locator("#verdict")).to_have_text("Passed by judge, after 2 attempts.")
        expect(page.locator("#checks")).to_contain_text(f"Holds: {MARKUP} It has melted.")
        expect(page.get_by_label("Reasoning")).to_have_value("It pools.")
        page.close()


def test_detail_can_be_turned_off_and_the_change_map_downloads(arrive, download):
    page = arrive()
    page.get_by_label("own pixels").uncheck()
    button(page, "Edit").click()
    assert read_record(download(page, 1))["keep_detail"] is False
    with page.expect_download() as saved:
        page.get_by_role("link", name="Change map").click()
    assert saved.value.suggested_filename.endswith(".changes.png")
    assert (Image.open(saved.value.path()).mode, Image.open(saved.value.path()).size) == ("L", photo().size)
