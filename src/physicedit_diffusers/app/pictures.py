"""Photos, masks and results, each with small copies that any browser shows upright and in the right colours."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO
from uuid import uuid4

from PIL import Image

from ..editing.images.change_map import compute_change_map
from ..editing.images.colour import to_srgb
from ..editing.images.masks import open_mask
from ..editing.images.photos import open_original
from ..editing.images.sizes import MAX_ASPECT, Size
from ..jobs.results import save_result
from .files import MAX_UPLOAD, Folder, delete

VIEWS = {"preview.jpg": 1600, "thumbnail.jpg": 160}  # and their longer sides
TOO_LARGE = f"The file is past the limit of {MAX_UPLOAD // 2**20} MB."


@dataclass(frozen=True)
class Picture:
    file: Path
    name: str  # of the photo as it was uploaded, which its results take over
    size: Size
    is_shown: bool = False  # on the page, for which it has the small copies

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def id(self) -> str:
        """It cannot be guessed, which is what keeps a picture from other visitors."""
        return self.folder.name


class Pictures:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._known: dict[str, Picture] = {}
        self._decoding = Lock()  # one at a time, since a small file can hold a gigabyte of pixels

    def get(self, identifier: str) -> Picture:
        picture = self._known.get(identifier)
        if picture is None or not picture.file.exists():
            raise ValueError("The photo has expired. Please add it again.")
        return picture

    def add_upload(self, content: BinaryIO, name: str, is_shown: bool = False) -> Picture:
        """Refuses what the model could not take, before any GPU is booked for it."""
        self.folder.refuse_if_full()
        name = Path(name).name[-100:] or "photo"
        suffix = Path(name).suffix if Path(name).suffix[1:].isalnum() else ""  # it tells a camera's raw file
        with self._new_file(f"photo{suffix[:8]}") as file:
            with file.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            if file.stat().st_size > MAX_UPLOAD:
                raise ValueError(TOO_LARGE)
            with self._decoding:
                try:
                    image = open_original(file)
                except ValueError as error:
                    raise ValueError(str(error).replace(str(file), name)) from error
                if max(image.size) > MAX_ASPECT * min(image.size):
                    raise ValueError(f"{name} is too narrow: the limit for its sides is {MAX_ASPECT}:1.")
                return self._register(Picture(file, name, image.size, is_shown), image)

    def add_result(self, image: Image.Image, photo: Picture, record: dict[str, Any]) -> Picture:
        with self._new_file("edited.png") as file:
            save_result(image, file, record, photo.file)
            return self._register(replace(photo, file=file), image)

    def check_mask(self, mask: Picture, photo: Picture) -> None:
        with self._decoding:
            open_mask(mask.file, open_original(photo.file))

    def encode_change_map(self, photo: Picture, result: Picture) -> bytes:
        with self._decoding:
            compute_change_map(photo.file, result.file).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def forget_deleted(self) -> None:
        for picture in list(self._known.values()):
            if not picture.folder.exists():
                del self._known[picture.id]

    @contextmanager
    def _new_file(self, name: str) -> Iterator[Path]:
        (folder := self.folder.path / uuid4().hex).mkdir()
        try:
            yield folder / name
        except BaseException:
            delete(folder)
            raise

    def _register(self, picture: Picture, image: Image.Image) -> Picture:
        for view, side in VIEWS.items() if picture.is_shown else ():
            image = _for_the_screen(image, side)
            to_srgb(image).save(picture.folder / view, quality=92, subsampling=0)
        self._known[picture.id] = picture
        return picture


def _for_the_screen(image: Image.Image, side: int) -> Image.Image:
    """Large photos shrink, and the sandbox's tiny scenes grow without blur."""
    scale = side / max(image.size)
    if scale < 1:
        return image.resize((round(image.width * scale), round(image.height * scale)), reducing_gap=1.5)
    factor = max(int(scale / 2), 1)
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
