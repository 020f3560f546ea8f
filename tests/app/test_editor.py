import base64
import io
import pickle
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from physicedit_diffusers.app import sketches
from physicedit_diffusers.app.editor import Editor
from physicedit_diffusers.app.jobs import Job, Options
from physicedit_diffusers.app.pictures import Picture
from physicedit_diffusers.editing.speed.offloading import Placement, place
from physicedit_diffusers.sandbox.model import load_sandbox
from physicedit_diffusers.sandbox.world import series
from tests.app.visitors import BRIEF, eventually
from tests.simulated_gpu import CUDA, simulated_gpu
from tests.small_models import edit, photo, relative_error, seeded


def job(upload, **options):
    return Job(Picture(upload, upload.name, photo().size), Options(**BRIEF | options))


def result(editor, upload, **options):
    *_, last = editor.stream(pickle.loads(pickle.dumps(job(upload, steps=12, **options))))
    return np.array(pickle.loads(pickle.dumps(last)).result)


def test_closing_the_stream_frees_the_model(served_pipe, gate, upload):
    editor = Editor(served_pipe)
    gate.hold(after=4)
    stream = editor.stream(job(upload, steps=60))
    eventually(lambda: next(stream).progress)
    stream.close()
    gate.open()
    assert list(editor.stream(job(upload, steps=1)))[-1].result
    assert gate.passes <= 4 + 2 + 2


def test_fast_is_the_presets_and_settings_last_for_one_edit(load_pipe, small_base, upload):
    editor, preset = Editor(load_pipe()), load_pipe()
    first, fast, plain = result(editor, upload), result(editor, upload, fast=True), result(editor, upload, plain=True)
    assert np.array_equal(first, result(editor, upload))

    preset.optimize("fast", compile=False)
    call = {"num_inference_steps": 12, "output_type": "pil"}
    expected = np.array(edit(preset, **call)[0])
    assert relative_error(fast, expected) < relative_error(first, expected) / 5
    assert np.array_equal(result(Editor(preset), upload, fast=True), expected)
    base = type(preset).from_pretrained(small_base)
    assert np.array_equal(plain, edit(base, reasoning=False, transition_queries=False, **call)[0])


def test_fast_where_the_models_take_turns_on_the_gpu(load_pipe, upload):
    expected, pipe = result(Editor(load_pipe()), upload, fast=True), load_pipe()
    with simulated_gpu():  # which holds for this thread alone
        place(pipe, Placement(staying_blocks=1), CUDA)
        with Editor(pipe)._reuse(fast=True):
            (image,) = edit(pipe, num_inference_steps=12, output_type="pil")
    assert relative_error(np.array(image), expected) < 0.01


def test_one_thread_does_all_edits(pipe, upload):
    editor, threads = Editor(pipe), []
    with pipe.transformer.register_forward_hook(lambda *_: threads.append(threading.current_thread())):
        for _ in range(2):
            assert list(editor.stream(job(upload, steps=1)))[-1].result
    assert len(set(threads)) == 1


def sketched(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_a_sketch_shows_the_result_while_the_noise_is_still_high(monkeypatch):
    monkeypatch.setattr(sketches, "PAUSE", 0)
    pipe, (clip,), made = load_sandbox(), series("app", 1), []
    sketcher = sketches.Sketcher(pipe, clip.frame(0).size)

    def on_step(pipe, step, _, tensors):
        made.append(sketcher.sketch(tensors["latents"], float(pipe.scheduler.sigmas[step + 1])))

    call = {"num_inference_steps": 10, "generator": seeded(), "callback_on_step_end": on_step}
    final = np.array(pipe(clip.frame(0), clip.instruction, **call).images[0])
    assert pipe.scheduler.sigmas[6] > 0.4
    assert relative_error(np.array(sketched(made[5])), final) < relative_error(np.array(clip.frame(0)), final) / 2


@pytest.mark.parametrize("size", [(3000, 2000), (100, 3000)])
def test_a_sketch_of_a_full_size_edit_is_small(load_pipe, size):
    pipe = load_pipe(working_resolution=1024)
    width, height = pipe.prepare_sources([Image.new("RGB", size)]).grid
    sketcher, latents = sketches.Sketcher(pipe, size), torch.zeros(1, width * height // 16**2, 64)
    with torch.no_grad():
        sketch = sketched([sketcher.sketch(latents, sigma) for sigma in (0.9, 0.8)][-1])
    assert sketch.width * sketch.height < 300**2
    assert (sketch.width > sketch.height) == (width > height)
