"""A run's pictures as a page shows them: as the scorers see them, and with no metadata."""

import io
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ...pages import Page
from ..pixels import UNREADABLE, open_picture

LONG_SIDE, LONG_SIDE_IN_ONE_FILE = 2048, 1280
TINY = 128  # up to this, compression would show
WEB_FORMATS = ("JPEG", "PNG", "WEBP")
# Any other entry of a file's `info` could turn it, change its colours or say where it was taken.
HARMLESS = ("jfif", "dpi", "progressi", "interlace", "loop", "background")


class Picture(NamedTuple):
    address: str
    size: tuple[int, int]


def add_picture(page: Page, path: Path, digest: str) -> Picture | None:
    """Beside a page, the file itself serves wherever it can. `None` stands for one that cannot be read."""
    side = LONG_SIDE_IN_ONE_FILE if page.single_file else LONG_SIDE
    try:
        with Image.open(path) as header:
            is_fit = not page.single_file and _is_fit_to_show(header)
        picture = None if is_fit else open_picture(path, (side, side))
    except (ValueError, *UNREADABLE):
        return None
    if picture is None:
        return Picture(page.add_copy(f"{digest}.{header.format}".lower(), path), header.size)
    picture.thumbnail((side, side))
    return Picture(page.add_file(f"{digest}-{side}.webp", lambda: _encode(picture, page.single_file)), picture.size)


def _is_fit_to_show(image: Image.Image) -> bool:
    is_bare = image.mode == "RGB" and all(str(key).startswith(HARMLESS) for key in image.info)
    return is_bare and image.format in WEB_FORMATS and max(image.size) <= LONG_SIDE


def _encode(picture: Image.Image, is_for_mail: bool) -> bytes:
    file = io.BytesIO()
    picture.save(file, "WEBP", lossless=max(picture.size) <= TINY, quality=80 if is_for_mail else 92, method=1)
    return file.getvalue()
