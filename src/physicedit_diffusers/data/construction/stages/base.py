"""What all stages share: find a clip's stored result, or compute and store it."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from typing import Any

from pydantic import BaseModel
from tqdm import tqdm

from ....llm import ChatError, concurrently
from ....terminal import printable
from ...packing import usable_cores
from ...video import UnreadableClip
from ..camera import UnreadablePoses
from ..clips import Clip
from ..config import BuildConfig
from ..overrides import Overrides
from ..store import DamagedWork, Failure, Store, key_of
from ..transitions import Catalogue


class Stage[Record: BaseModel](ABC):
    name: str
    """What users call it. The steps of one stage share it, and may have a `title` and a `folder` of their own."""
    title = folder = ""
    record: type[Record]
    unit = "clips"

    def __init__(self, config: BuildConfig, catalogue: Catalogue, overrides: Overrides, store: Store) -> None:
        self.config, self.catalogue, self.overrides, self.store = config, catalogue, overrides, store
        self.title, self.folder = self.title or self.name, self.folder or self.name

    @abstractmethod
    def inputs(self, clip: Clip) -> Any:
        """All that the result depends on. Thresholds belong in `accept`, so that changing one recomputes nothing."""

    @abstractmethod
    def compute(self, clip: Clip) -> Record: ...

    @abstractmethod
    def accept(self, clip: Clip, record: Record) -> None:
        """Note the result on the clip, and stop a clip that does not pass."""

    def skips(self, clip: Clip) -> bool:
        return False

    def check(self, clip: Clip, record: Record) -> None:  # noqa: B027  Most stages need no check.
        """Raise `ValueError` if the result does not fit the clip."""

    def threads(self, processes: int) -> int:
        return usable_cores()

    def key(self, clip: Clip) -> str:
        return key_of(self.inputs(clip))

    def stored(self, key: str, clip: Clip) -> Record | None:
        return self.store.read(self.folder, key, self.record, lambda record: self.check(clip, record))

    def run(self, clips: list[Clip], processes: int, show_progress: bool) -> None:
        """Compute the results that `clips` lack."""
        keyed = ((self.key(clip), clip) for clip in clips if not self.skips(clip))
        missing = {key: clip for key, clip in keyed if self._is_missing(key, clip)}
        with (
            closing(self._attempts(missing, self.threads(processes))) as attempts,
            tqdm(attempts, self.title, len(missing), unit="clip", disable=not (show_progress and missing)) as progress,
        ):
            for count, failure in enumerate(filter(None, progress), 1):
                progress.set_postfix(failed=count, last=printable(failure.reason[:80]), refresh=False)

    def load(self, clips: list[Clip]) -> list[Clip]:
        """Apply the stored results, and return the clips as they now are."""
        for clip in clips:
            if not self.skips(clip):
                self._load(self.key(clip), clip)
        return clips

    def _load(self, key: str, clip: Clip) -> None:
        try:
            record = self.stored(key, clip)
        except DamagedWork as error:
            clip.stop("failed", self.name, str(error))
            return
        if record:
            self.accept(clip, record)
        elif failure := self.store.failure(self.folder, key):
            clip.stop(failure.status, self.name, failure.reason)
        else:
            clip.stop("pending", self.name)

    def _is_missing(self, key: str, clip: Clip) -> bool:
        try:
            return self.stored(key, clip) is None
        except DamagedWork:  # Someone may have typed into it, so it is never overwritten.
            return False

    def _attempts(self, missing: dict[str, Clip], threads: int) -> Generator[Failure | None, None, None]:
        if threads == 1:  # A process's choice of GPU holds in its main thread only.
            yield from map(self._attempt, missing.items())
            return
        with closing(concurrently(self._attempt, missing.items(), threads)) as finished:
            yield from (future.result() for _, future in finished)

    def _attempt(self, job: tuple[str, Clip]) -> Failure | None:
        """Stores from the worker's thread, so that replies that arrive during an interrupt survive it."""
        key, clip = job
        try:
            self.store.write(self.folder, key, self.compute(clip))
            return None
        except (ChatError, UnreadablePoses, DamagedWork) as error:
            failure = Failure(status="failed", reason=str(error))
        except UnreadableClip as error:
            failure = Failure(status="unreadable", reason=str(error))
            if not self.config.footage:  # A generated clip is part of the work folder.
                failure = Failure(status="failed", reason=str(DamagedWork(clip.file, str(error))))
        self.store.write(self.folder, key, failure)
        return failure
