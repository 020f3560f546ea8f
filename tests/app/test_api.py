import io
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from physicedit_diffusers.jobs.results import read_record
from tests.app.visitors import BRIEF, REASONING_TOKENS, Visitor, eventually
from tests.hub_server import serve_hub
from tests.small_models import edit, photo, seeded

DOCS = Path(__file__).parents[2] / "docs/app.md"


def test_an_image_and_an_instruction_are_enough(connect, url, pipe, upload):
    png, reasoning = connect(url).predict(handle_file(upload), "Melt it", api_name="/edit")
    expected = pipe(photo(), "Melt it", generator=seeded(), max_reasoning_tokens=REASONING_TOKENS)
    assert (Image.open(png).format, reasoning) == ("PNG", expected.reasoning[0])
    assert Image.open(png).tobytes() == expected.images[0].tobytes()
    assert read_record(Path(png))["instruction"] == "Melt it"


def test_clients_at_once_get_what_they_would_alone(connect, url, pipe, tmp_path):
    def ask(n):
        photo((64 + 8 * n, 64), n).save(file := tmp_path / f"{n}.png")
        settings = (f"Reason {n}", n, 7, 4, "fast" if n % 2 else "exact")
        return Image.open(client.predict(handle_file(file), f"Edit {n}", *settings, api_name="/edit")[0]).tobytes()

    client = connect(url)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(4)))
    assert together == [ask(n) for n in range(4)]
    call = {"prompt": "Edit 2", "reasoning": "Reason 2", "generator": seeded(2), "num_inference_steps": 7}
    assert together[2] == edit(pipe, image=photo((80, 64), 2), output_type="pil", **call)[0].tobytes()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")
def test_the_documented_curl_call(url, tmp_path):
    photo().save(tmp_path / "photo.jpg")
    command = re.search(r"^curl .*?/edit$", DOCS.read_text("utf-8"), re.MULTILINE | re.DOTALL)[0]
    command = command.replace("http://127.0.0.1:7860/", url) + " -F steps=2 -F reasoning=So."
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert read_record(tmp_path / "edited.png")["instruction"] == "Turn off the lamp"


def test_the_form_takes_a_mask_and_a_reference_and_keeps_nothing(server, pipe, upload, tmp_path):
    photo(seed=1).save(reference := tmp_path / "cup.png")
    Image.linear_gradient("L").resize(photo().size).point(lambda level: 255 * (level > 127)).save(tmp_path / "mask.png")
    before = set(server.desk.folder.path.iterdir())
    reply = Visitor(server.local_url).edit(upload, {"mask": tmp_path / "mask.png", "reference": reference}, seed=3)

    call = {"mask_image": tmp_path / "mask.png", "generator": seeded(3), "num_inference_steps": 2}
    (expected,) = edit(pipe, image=[reference, upload], output_type="pil", **call)
    assert Image.open(io.BytesIO(reply.content)).tobytes() == expected.tobytes()
    assert "photo-1-melt-it-seed3.png" in reply.headers["content-disposition"]
    eventually(lambda: set(server.desk.folder.path.iterdir()) <= before)


def test_hanging_up_cancels(server, gate, upload):
    gate.hold()
    with pytest.raises(httpx.ReadTimeout):
        files = {"image": upload.read_bytes()}
        httpx.post(f"{server.local_url}edit", files=files, data=BRIEF, timeout=httpx.Timeout(60, read=0.5))
    visitor = Visitor(server.local_url)
    visitor.order(upload)
    eventually(lambda: visitor.entries()[0]["state"] == "running")


def test_gradios_plain_call_needs_only_photo_and_instruction(url, upload):
    visitor = Visitor(url)
    (path,) = visitor.post("gradio_api/upload", files={"files": ("photo.png", upload.read_bytes())}).json()
    event = visitor.post("gradio_api/call/edit", json={"data": [{"path": path}, "Melt it", "So."]}).json()["event_id"]
    *_, kind, data = visitor.get(f"gradio_api/call/edit/{event}").text.strip().splitlines()
    assert kind == "event: complete"
    assert visitor.get(json.loads(data.removeprefix("data:"))[0]["url"]).content.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"instruction": " "}, "say what should happen"),
        ({"instruction": "x" * 1001}, "at most 1000 characters"),
        ({"reasoning": "x" * 5000}, "2,048 tokens"),
        ({"steps": 500}, "`steps`"),
        ({"guidance": "nan"}, "`guidance`"),
        ({"sede": 1}, "`sede` is not a known key"),
        ({"mask": "mask.png"}, "-F mask=@"),
        ({"lightning": True}, "has not loaded Lightning"),
    ],
)
def test_errors_are_plain(url, upload, changes, message):
    reply = Visitor(url).edit(upload, **changes)
    assert reply.is_client_error
    assert message in reply.json()["error"]


def test_the_clients_errors_are_plain(connect, url, upload):
    client = connect(url)
    for changes, message in [({"image": None}, "add a photo"), ({"speed": "<b>"}, "exact or fast")]:
        with pytest.raises(AppError, match=message):
            client.predict(api_name="/edit", **{"image": handle_file(upload), "instruction": "Melt"} | changes)
    upload.write_text("no image")
    with pytest.raises(AppError, match=r"^photo\.png cannot be read as an image"):
        client.predict(handle_file(upload), "Melt", api_name="/edit")
    upload.write_bytes(bytes(41 * 2**20))
    with pytest.raises(ValueError, match="exceeds the maximum"):
        client.predict(handle_file(upload), "Melt", api_name="/edit")
    assert "limit of 40 MB" in Visitor(url).edit(upload).json()["error"]
    assert "limit of 40 MB" in Visitor(url).add(upload).json()["error"]


def test_no_input_names_a_server_file_or_an_address(url, upload, tmp_path):
    visitor = Visitor(url)
    with serve_hub(tmp_path / "cache") as other_server:
        for path in (str(upload), f"{other_server.url}/a.png", "a.png"):
            for file in ({"path": path}, {"path": path, "meta": {"_type": "gradio.FileData"}}):
                for data in ([file, "Melt"], [None, file]):
                    reply = visitor.post("gradio_api/call/edit", json={"data": data})
                    assert (reply.status_code, "Upload the image itself" in reply.text) == (403, True)
        for route in ("file=", "file/", "proxy="):
            assert visitor.get(f"gradio_api/{route}{other_server.url}/a.png").status_code == 403
        assert visitor.get(f"gradio_api/file={upload}").status_code == 403
    assert not other_server.requests
    assert visitor.post("gradio_api/call/edit", json={"data": [None, "x" * 300_000]}).status_code == 413


def test_both_apis_can_return_the_models_own_pixels(connect, url, pipe, upload):
    (expected,) = edit(pipe, keep_detail=False, output_type="pil")
    assert expected.tobytes() != edit(pipe, output_type="pil")[0].tobytes()
    reply = Visitor(url).edit(upload, steps=3, keep_detail="false", embed_prompt="false")
    png, _ = connect(url).predict(
        handle_file(upload), "Melt it", "It drips.", steps=3, keep_detail=False, api_name="/edit"
    )
    assert Image.open(io.BytesIO(reply.content)).tobytes() == Image.open(png).tobytes() == expected.tobytes()
    assert b"Melt it" not in reply.content
