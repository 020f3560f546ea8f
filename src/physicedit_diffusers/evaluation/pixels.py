"""Reading, writing and comparing pictures."""

import io
import math
import os
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from ..atomic import atomic_path

MAX_PSNR = 100.0
ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a JPEG and of a PNG file
UNREADABLE = (OSError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)

pillow_heif.register_heif_opener()


def open_stored(file: Path | bytes, least_size: tuple[int, int] | None = None) -> Image.Image:
    """A file's own pixels. As in the official scorers, a colour profile is ignored.

    With `least_size`, a JPEG may come smaller, which is quicker.
    """
    try:
        image = Image.open(io.BytesIO(file.read_bytes() if isinstance(file, Path) else file))
        image.draft(None, least_size)
        image.load()
    except UNREADABLE as error:
        name = file if isinstance(file, Path) else "it"
        raise ValueError(f"{name} is no image, or a missing, damaged or huge one") from error
    image.info.pop("icc_profile", None)
    return image


def open_picture(file: Path | bytes, least_size: tuple[int, int] | None = None) -> Image.Image:
    """Upright and in RGB, as the model sees it."""
    if is_plain(picture := open_stored(file, least_size)):
        picture.info = {}
        return picture
    from ..editing.images.photos import open_photo  # imports torch

    return open_photo(picture)


def is_plain(image: Image.Image) -> bool:
    is_opaque_rgb = image.mode == "RGB" and not image.has_transparency_data
    return is_opaque_rgb and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def is_whole(path: Path) -> bool:
    """A power cut or a broken copy leaves half a file. Only one with an unusual end has to be decoded."""
    try:
        with path.open("rb") as file:
            file.seek(-8, os.SEEK_END)
            return file.read().endswith(ENDINGS) or bool(open_stored(path))
    except PermissionError:
        raise
    except (OSError, ValueError):
        return False


def save_picture(picture: Image.Image, path: Path) -> None:
    with atomic_path(path) as draft:
        picture.save(draft, Image.registered_extensions()[path.suffix], quality=95, compress_level=3)


def levels(picture: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """The picture at `size`, as (height, width, 3) values in [0, 1]."""
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR), np.float32) / 255


def psnr(difference: np.ndarray) -> float:
    return decibels(float(np.square(difference).mean(dtype=np.float64)))


def decibels(mean_square: float) -> float:
    return -10 * math.log10(max(mean_square, 10 ** (-MAX_PSNR / 10)))
