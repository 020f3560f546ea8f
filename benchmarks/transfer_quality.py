"""Measures how much of a drawn edit survives `transfer_edit`, on a directory of photos.

python -m benchmarks.transfer_quality DIRECTORY [--vae stabilityai/sd-vae-ft-mse]

Each photo is cropped to 1536×1056, and the edit has a third of that size. `--vae` adds a real autoencoder's errors.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from physicedit_diffusers import transfer_edit
from tests.scenes import GLOBAL_EDITS, as_image, compute_projection, levels_of, with_ball

PHOTO_SIZE, EDIT_SIZE = (1536, 1056), (512, 352)
OBJECT_CONTRAST = 80


@torch.no_grad()
def reconstruct_image(vae, image):
    pixels = torch.tensor(levels_of(image)).permute(2, 0, 1)[None] / 127.5 - 1
    return as_image(127.5 * (vae(pixels).sample[0].permute(1, 2, 0).numpy() + 1))


def draw_thin_objects():
    (width, height), wire, text = PHOTO_SIZE, Image.new("L", PHOTO_SIZE), Image.new("L", PHOTO_SIZE)
    ImageDraw.Draw(wire).line((0, 0.15 * height, width, 0.55 * height), 255, 2)
    for top in (0.2, 0.5, 0.8):
        ImageDraw.Draw(text).text((0.2 * width, top * height), "Serial 0123456789", 255, ImageFont.load_default(12))
    return {"wire": wire, "text": text}


def measure_photo(photo, unedited):
    """Yields each measure's name and value. `unedited` is what the model returns if it changes nothing."""
    source, small, baseline = levels_of(photo), levels_of(unedited), levels_of(transfer_edit(photo, unedited))
    for name, apply_edit in GLOBAL_EDITS.items():
        edited = as_image(apply_edit(small))
        expected = (levels_of(edited) - small)[:, :200]  # left of the ball
        if np.percentile(np.abs(expected).max(2), 90) > 8:  # fading, for one, leaves a gray photo as it is
            for image in (edited, with_ball(edited)):
                actual = levels_of(transfer_edit(photo, image).resize(EDIT_SIZE)) - levels_of(photo.resize(EDIT_SIZE))
                yield f"retained: {name}", compute_projection(actual[:, :200], expected)
    for name, shape in draw_thin_objects().items():
        contrast = np.where(source.mean(2, keepdims=True) > OBJECT_CONTRAST, -OBJECT_CONTRAST, OBJECT_CONTRAST)
        with_object = as_image(source + contrast * levels_of(shape)[..., None] / 255)
        remainder = levels_of(transfer_edit(with_object, unedited)) - baseline
        yield f"returns: {name}", compute_projection(remainder, levels_of(with_object) - source)
    defocused = unedited.filter(ImageFilter.GaussianBlur(2))
    resized = levels_of(defocused.resize(PHOTO_SIZE, Image.Resampling.LANCZOS))
    yield (
        "returns: sharpness",
        compute_projection(levels_of(transfer_edit(photo, defocused)) - resized, source - resized),
    )
    yield "equal pixels with no edit", float((baseline == source).all(2).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--vae", type=AutoencoderKL.from_pretrained)
    arguments, values = parser.parse_args(), defaultdict(list)
    for path in sorted(arguments.directory.glob("*.jpg")):
        photo = ImageOps.fit(Image.open(path).convert("RGB"), PHOTO_SIZE, Image.Resampling.LANCZOS)
        small = photo.resize(EDIT_SIZE)
        for name, value in measure_photo(photo, reconstruct_image(arguments.vae, small) if arguments.vae else small):
            values[name].append(value)
    print("| | Cases | Mean | Lowest | Highest |\n|---|---:|---:|---:|---:|")
    for name, row in sorted(values.items()):
        print(f"| {name} | {len(row)} | {np.mean(row):.2f} | {min(row):.2f} | {max(row):.2f} |")
