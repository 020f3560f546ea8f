"""Times `transfer_edit` on a drawn scene, and draws the picture in the docs.

python -m benchmarks.transfer [MEGAPIXELS ...] [--picture docs/images/detail.png]

The worst case is timed: the whole frame is relit and has drifted. Memory is the peak above the two input images.
"""

import argparse
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
from PIL import Image, ImageDraw

from physicedit_diffusers import transfer_edit
from tests.scenes import drifted, relit, scene, shrunk, with_ball


def measure(megapixels):
    size = round(1500 * (megapixels / 1.5) ** 0.5), round(1000 * (megapixels / 1.5) ** 0.5)
    photo = scene((1500, 1000)).resize(size)
    edit = drifted(relit(photo.resize((1248, 832)), 0.6, everywhere=True))
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    started = time.perf_counter()
    transfer_edit(photo, edit)
    seconds = time.perf_counter() - started
    done.set()
    return seconds, max(sizes) - sizes[0]


def draw(path):
    photo = scene((1500, 1000))
    edit = shrunk(with_ball(relit(photo, 0.55)), 4)
    panels = {
        "The photo": photo,
        "The edit, resized": edit.resize(photo.size),
        "transfer_edit": transfer_edit(photo, edit),
    }
    sheet = Image.new("RGB", (3 * 404 - 4, 330), "white")
    for place, (title, image) in enumerate(panels.items()):
        sheet.paste(image.crop((560, 330, 960, 630)), (404 * place, 30))
        ImageDraw.Draw(sheet).text((404 * place + 4, 5), title, "black", font_size=18)
    sheet.quantize(256).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("megapixels", nargs="*", type=float, default=[1, 12, 120, 175])
    parser.add_argument("--picture")
    job = parser.parse_args()
    if job.picture:
        draw(job.picture)
    for megapixels in job.megapixels:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            seconds, peak = pool.submit(measure, megapixels).result()
        print(f"{megapixels:5g} megapixels: {seconds:5.2f} s, {peak / 1e9:.2f} GB", flush=True)
