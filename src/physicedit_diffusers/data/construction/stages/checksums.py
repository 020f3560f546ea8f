"""Each file's checksum. Later results hang on it, so they survive when a clip is moved, touched or renamed."""

import hashlib
from collections import defaultdict
from typing import Any

from pydantic import BaseModel

from ...video import UnreadableClip
from ..clips import Clip
from .base import Stage


class Contents(BaseModel):
    digest: str


class Checksums(Stage[Contents]):
    name, title = "keyframes", "checksums"
    record = Contents

    def inputs(self, clip: Clip) -> Any:
        status = clip.file.stat()
        return [clip.id, clip.file.name, status.st_size, status.st_mtime_ns]

    def compute(self, clip: Clip) -> Contents:
        try:
            with clip.file.open("rb") as file:
                return Contents(digest=hashlib.file_digest(file, "sha256").hexdigest()[:32])
        except OSError as error:
            raise UnreadableClip(f"the file cannot be read: {error.strerror}") from error

    def accept(self, clip: Clip, record: Contents) -> None:
        clip.checksum = record.digest

    def load(self, clips: list[Clip]) -> list[Clip]:
        """Copies are rejected, since one could land in `train` and the other in `validation`."""
        packed, twins = self.store.packed(), defaultdict(list)
        for clip in super().load(clips):
            if clip.status == "kept":
                twins[clip.checksum].append(clip)

        def claim(clip: Clip) -> tuple[bool, bool, bool, int]:
            """A copy tends to lie outside the sorted folders, to come later, and to have a longer name."""
            was_packed = packed.get(clip.id) == clip.checksum
            return clip.override.action == "keep", bool(clip.transition), was_packed, -len(clip.file.name)

        for group in twins.values():
            original = max(group, key=claim)
            for clip in group:
                if clip is not original:
                    clip.checksum = ""
                    clip.stop("rejected", self.name, f"it is a copy of {original.id}")
        return clips
