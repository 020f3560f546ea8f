"""Each visitor's edits. An entry holds all of one edit, and its pictures stay for as long as it does."""

import re
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, RLock
from typing import TYPE_CHECKING, Literal
from uuid import uuid4

from .files import delete
from .jobs import Job, Update
from .pictures import Picture, Pictures

if TYPE_CHECKING:
    from ..critic import Review

State = Literal["waiting", "running", "done", "failed", "cancelled"]

NAME_PART = 30  # characters of the photo's name and of the instruction, in a download's name


@dataclass(eq=False)
class Entry:
    visitor: str
    number: int
    job: Job
    variant_of: "Entry | None" = None  # whose reasoning it shares
    id: str = field(default_factory=lambda: uuid4().hex)
    context: Context = field(default_factory=copy_context)  # in which ZeroGPU finds whose quota to charge
    state: State = "waiting"
    latest: Update = field(default_factory=Update)
    result: Picture | None = None
    review: "Review | None" = None
    ended: Event = field(default_factory=Event)
    ended_at: float = float("inf")

    @property
    def pictures(self) -> list[Picture]:
        return [*self.job.pictures, *filter(None, [self.result])]

    @property
    def whole_reasoning(self) -> str:
        return "" if self.latest.is_reasoning else self.latest.reasoning

    def stop_if_ended(self) -> None:
        if self.ended.is_set():
            raise CancelledError

    @property
    def download_name(self) -> str:
        options = self.job.options
        photo, instruction = (
            "-".join(re.findall(r"\w+", text))[:NAME_PART].rstrip("-")
            for text in (Path(self.job.photo.name).stem, options.instruction.lower())
        )
        parts = [photo, str(self.number), instruction, "plain" * options.plain, f"seed{options.seed}"]
        return "-".join(filter(None, parts)) + ".png"


class History:
    def __init__(self, pictures: Pictures) -> None:
        self.pictures = pictures
        self.lock = RLock()
        self._entries: list[Entry] = []

    def of(self, visitor: str) -> list[Entry]:
        with self.lock:
            return [entry for entry in self._entries if entry.visitor == visitor]

    def add(self, visitor: str, job: Job, variant_of: Entry | None) -> Entry:
        with self.lock:
            number = max((entry.number for entry in self.of(visitor)), default=0) + 1
            self._entries.append(entry := Entry(visitor, number, job, variant_of))
            entry.latest.reasoning = job.options.reasoning
            return entry

    def remove(self, entries: Iterable[Entry]) -> None:
        """With those of their pictures that no other entry has."""
        with self.lock:
            leaving = set(entries)
            self._entries = [entry for entry in self._entries if entry not in leaving]
            self.delete_unused(picture for entry in leaving for picture in entry.pictures)

    def delete_unused(self, pictures: Iterable[Picture]) -> None:
        """Delete those of `pictures` that no entry has."""
        with self.lock:
            for folder in {picture.folder for picture in pictures} - _folders(self._entries):
                delete(folder)

    def seconds_left(self, entry: Entry) -> float:
        return entry.ended_at + self.pictures.folder.lifetime - time.time()

    def expire(self) -> None:
        with self.lock:
            self.pictures.folder.sweep(
                in_use=_folders(entry for entry in self._entries if self.seconds_left(entry) > 0)
            )
            self._entries = [entry for entry in self._entries if self.seconds_left(entry) > 0]
            self.pictures.forget_deleted()


def _folders(entries: Iterable[Entry]) -> set[Path]:
    return {picture.folder for entry in entries for picture in entry.pictures}
