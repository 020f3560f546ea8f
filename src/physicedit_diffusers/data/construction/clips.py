"""The clips of a build, and what the stages learn about each."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..schema import Principle
from ..video import Span
from .config import BuildConfig
from .overrides import NO_OVERRIDE, Override, take_of
from .store import key_of
from .transitions import Catalogue, Transition

VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
VIDEO_SUFFIXES |= {".mts", ".ogv", ".ts", ".webm", ".wmv"}


@dataclass
class Clip:
    """A file or, once its events are found, one of them.

    It stays `kept` until a stage stops it as `rejected`, `dropped`, `unreadable`, `failed` or `pending`.
    """

    id: str
    transition: Transition | None
    file: Path = Path()
    prompt: str = ""
    override: Override = NO_OVERRIDE
    checksum: str = ""
    spans: Sequence[Span | None] = (None,)
    """All that were found in the file. `None` is the whole of it."""
    span: Span | None = None
    seconds: float = 0
    frame_size: tuple[int, int] | None = None
    motion: float | None = None
    principles: list[Principle] = field(default_factory=list)
    description: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    """The chat model that answered, by stage."""

    status: str = "kept"
    stopped_at: str = ""
    reason: str = ""
    overruled: tuple[str, ...] = ()

    @property
    def take(self) -> str:
        return take_of(self.id)

    @property
    def digest(self) -> str:
        """Stands for its frames."""
        return key_of(self.checksum, *map(float, self.span)) if self.span else self.checksum

    @property
    def texts(self) -> dict[str, str]:
        return self.description | self.override.texts

    @property
    def known_transition(self) -> Transition:
        """Unsorted footage has none until the principles stage names it."""
        return self.transition or Transition.unlisted("unsorted")

    @property
    def is_unfinished(self) -> bool:
        return self.status in ("failed", "pending")

    def stop(self, status: str, stage: str, reason: str = "") -> None:
        if self.override.action == "drop":
            status, reason = "dropped", "a person dropped it"
        self.status, self.stopped_at, self.reason = status, stage, reason

    def reject(self, stage: str, reason: str) -> None:
        """Unless a person wants it kept."""
        if self.override.action == "keep":
            self.overruled += (reason,)
        else:
            self.stop("rejected", stage, reason)


def list_clips(config: BuildConfig, catalogue: Catalogue) -> list[Clip]:
    if config.footage:
        return _filmed(config.footage, catalogue)
    transitions = catalogue.select(config.only)
    if lacking := [transition.name for transition in transitions if not transition.subjects]:
        raise ValueError(f"The transition `{lacking[0]}` needs `subjects` to generate clips of.")
    # Numbers run slowest, so an unfinished run covers every transition evenly.
    return [
        Clip(f"{transition.name.replace(' ', '_')}/{number:05}", transition)
        for number in range(config.clips_per_transition)
        for transition in transitions
    ]


def _filmed(folder: Path, catalogue: Catalogue) -> list[Clip]:
    """A clip's transition is that of its nearest folder that is named after one."""
    clips = []
    # Unlike `Path.rglob`, this follows linked folders and skips hidden files, such as macOS's `._clip.mov`.
    for path in sorted(map(Path, glob.glob("**", root_dir=folder, recursive=True))):  # noqa: PTH207
        if path.suffix.lower() in VIDEO_SUFFIXES and (folder / path).is_file():
            folders = [*reversed(path.parent.parts), folder.resolve().name]
            name = os.fsencode(path.as_posix()).decode(errors="backslashreplace")
            clips.append(Clip(name, next(filter(None, map(catalogue.find, folders)), None), folder / path))
    if not clips:
        raise ValueError(f"`footage` must be a folder of videos, but none lies in {folder}.")
    return clips
