"""Each clip's eight frames, decoded once for every request that shows them, and a strip of them for the report."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from PIL import Image
from pydantic import BaseModel

from ....atomic import atomic_path
from ....llm import Part, encode_jpeg
from ....terminal import say
from ...video import duration, read_frames
from ..clips import Clip
from ..store import DamagedWork, Store
from .base import Stage

MAX_SIDE = 832


class Frames(BaseModel):
    size: tuple[int, int]
    seconds: float
    """Of the whole file."""


class Keyframes(Stage[Frames]):
    name, folder = "keyframes", "frames"
    record = Frames

    def inputs(self, clip: Clip) -> Any:
        return clip.digest

    def key(self, clip: Clip) -> str:
        return clip.digest

    def compute(self, clip: Clip) -> Frames:
        frames = read_frames(clip.file, max_side=MAX_SIDE, span=clip.span)
        width, height = frames[0].size
        strip = Image.new("RGB", (width * len(frames), height))
        for number, frame in enumerate(frames):
            strip.paste(frame, (number * width, 0))
        with atomic_path(strip_path(self.store, clip.digest)) as draft:
            strip.save(draft, "JPEG")
        if (path := _archive(self.store, clip.digest)).exists() and not is_zipfile(path):
            say(f"{path} is damaged, and is made again.")
        with atomic_path(path) as draft, ZipFile(draft, "w") as archive:
            for number, frame in enumerate(frames):
                archive.writestr(f"{number}.jpg", encode_jpeg(frame))
        return Frames(size=(width, height), seconds=duration(clip.file))

    def accept(self, clip: Clip, record: Frames) -> None:
        """Clips stop only now, so that the report can show what it was that stopped."""
        clip.frame_size, clip.seconds = record.size, record.seconds
        if clip.override.action == "drop":
            clip.stop("dropped", self.name)
        elif not (clip.spans or clip.span):
            clip.reject(self.name, "nothing happens that leaves the scene changed")

    def stored(self, key: str, clip: Clip) -> Frames | None:
        is_whole = is_zipfile(_archive(self.store, key)) and strip_path(self.store, key).exists()
        return super().stored(key, clip) if is_whole else None


def numbered_frames(store: Store, clip: Clip) -> list[Part]:
    """The source, the six keyframes and the target as parts of a request, each after its number."""
    try:
        with ZipFile(path := _archive(store, clip.digest)) as archive:
            jpegs = map(archive.read, archive.namelist())
            return [part for number, jpeg in enumerate(jpegs) for part in (f"Frame {number}:", jpeg)]
    except BadZipFile as error:
        raise DamagedWork(path, str(error)) from error


def strip_path(store: Store, digest: str) -> Path:
    return store.path(Keyframes.folder, digest, ".jpg")


def _archive(store: Store, digest: str) -> Path:
    return store.path(Keyframes.name, digest, ".zip")
