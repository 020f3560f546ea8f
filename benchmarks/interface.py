"""Times what the interface's two APIs add to an edit: python benchmarks/interface.py

It counts CPU time, of client and server, for the upload, the queue, the sketches, writing the PNG and the download.
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from gradio_client import Client, handle_file
from PIL import Image

from physicedit_diffusers.app.model import Model
from physicedit_diffusers.app.server import serving

ROUNDS = 7
SIZES = {"1 megapixel": (1024, 1024), "24 megapixels": (6000, 4000)}
INSTRUCTION, STEPS = "Melt the ice", 10


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def post_form(url, photo):
    fields = {"instruction": INSTRUCTION, "steps": STEPS}
    httpx.post(f"{url}edit", files={"image": photo.read_bytes()}, data=fields, timeout=None).raise_for_status()


if __name__ == "__main__":
    model = Model(sandbox=True)
    pipe = model.pipeline()
    with tempfile.TemporaryDirectory() as folder, serving(pipe, model) as served:
        client = Client(served.local_url, verbose=False, analytics_enabled=False, download_files=folder)
        for name, size in SIZES.items():
            grain = np.random.default_rng(0).integers(0, 256, (256, 256, 3), dtype=np.uint8)
            Image.fromarray(grain).resize(size).save(photo := Path(folder, "photo.jpg"), quality=92)
            calls = {
                "the pipeline": partial(pipe, photo, INSTRUCTION, num_inference_steps=STEPS),
                "POST /edit": partial(post_form, served.local_url, photo),
                "gradio_client": partial(
                    client.predict, handle_file(photo), INSTRUCTION, steps=STEPS, api_name="/edit"
                ),
            }
            rounds = np.array([[seconds(call) for call in calls.values()] for _ in range(ROUNDS)])
            for column, api in list(enumerate(calls))[1:]:
                print(f"{name}: {api} adds {statistics.median(rounds[:, column] - rounds[:, 0]):.2f} s")
        client.close()
