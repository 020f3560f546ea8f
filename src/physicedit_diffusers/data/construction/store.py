"""Each clip's result at each stage, in a file named after everything that the result depends on.

So finished work is found again whatever else changed, and no result is ever stale.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import to_jsonable_python

from ...atomic import write_text
from ...editing.formats import refuse_newer
from ...file_locks import hold_lock
from ...llm import Usage
from ...terminal import say

FORMAT_VERSION = 2


class DamagedWork(ValueError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} cannot be used ({fault}). Correct it, or delete it to have it made again.")


class Failure(BaseModel):
    """Why the last attempt gave no result. It is only for the report: every run tries again."""

    status: str
    reason: str


class _Format(BaseModel):
    version: int
    whole: list[str] = []


class Splits(BaseModel):
    """The split of every take that was ever packed, by its id and by its checksum."""

    version: int = 1
    splits: dict[str, str] = {}


class Corrections(BaseModel):
    """The overrides file of the last build, and the clips that it corrected."""

    version: int = 1
    path: Path | None = None
    clips: list[str] = []


class Store:
    def __init__(self, output: Path) -> None:
        self.folder = output / "work"
        self._marker = self.folder / "format.json"
        marker = _read(self._marker, _Format) or _Format(version=FORMAT_VERSION)
        refuse_newer(self.folder, marker.version, FORMAT_VERSION)
        self.whole = set(marker.whole)
        """Checksums of the clips that format 1 took untrimmed. Trimming them would mean paying for them again."""
        if marker.version == 1 and any(self.folder.glob("principles/*.json")):
            self.whole = {path.stem for path in self.folder.glob("keyframes/*.zip")}

    def create(self) -> None:
        write_text(self._marker, _Format(version=FORMAT_VERSION, whole=sorted(self.whole)).model_dump_json())

    def path(self, stage: str, key: str, suffix: str) -> Path:
        return self.folder.joinpath(stage, f"{key}{suffix}")

    def read[Record: BaseModel](
        self, stage: str, key: str, kind: type[Record], check: Callable[[Record], None]
    ) -> Record | None:
        return _read(self.path(stage, key, ".json"), kind, check)

    def failure(self, stage: str, key: str) -> Failure | None:
        try:
            return _read(self.path(stage, key, ".failure.json"), Failure)
        except DamagedWork:
            return None

    def write(self, stage: str, key: str, record: BaseModel) -> None:
        failure = self.path(stage, key, ".failure.json")
        if isinstance(record, Failure):
            write_text(failure, record.model_dump_json())
        else:
            write_text(self.path(stage, key, ".json"), record.model_dump_json())
            failure.unlink(missing_ok=True)

    def packed(self) -> dict[str, str]:
        """The checksum of each file that ever gave the dataset a row, by the id that it had."""
        record = _read(self.folder / "packed.json", RootModel[dict[str, str]])
        return record.root if record else {}

    def add_packed(self, checksums: dict[str, str]) -> None:
        write_text(self.folder / "packed.json", json.dumps(self.packed() | checksums))

    def read_state[State: (Splits, Corrections)](self, kind: type[State]) -> State:
        path = self._get_state_path(kind)
        state = _read(path, kind) or kind()
        refuse_newer(path, state.version, kind().version)
        return state

    def write_state(self, state: Splits | Corrections) -> None:
        write_text(self._get_state_path(type(state)), state.model_dump_json())

    def _get_state_path(self, kind: type[BaseModel]) -> Path:
        return self.folder / ("splits.json" if kind is Splits else "corrections.json")

    def lock(self, stage: str, rank: int) -> AbstractContextManager[None]:
        """Wait for any other build that runs this stage, so that no request is sent twice."""
        message = f"Waiting for another build in {self.folder.parent} to finish the stage `{stage}`."
        return hold_lock(self.folder / f".{stage}.{rank}.lock", message)

    def add_usage(self, stage: str, usage: Usage) -> None:
        if usage.replies:
            write_text(self.path("usage", f"{stage}.{uuid4().hex}", ".json"), json.dumps(asdict(usage)))

    def usage(self) -> dict[str, Usage]:
        """Each stage's total over all runs and processes."""
        totals: dict[str, Usage] = defaultdict(Usage)
        for path in self.folder.glob("usage/*.json"):
            try:
                if record := _read(path, RootModel[Usage]):
                    totals[path.name.partition(".")[0]] += record.root
            except DamagedWork:
                say(f"{path} is damaged, so its tokens are missing from the count.")
        return totals


def key_of(*inputs: Any) -> str:
    """Part of the stored format: a change here, or in a stage's `inputs`, would orphan people's finished work."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=to_jsonable_python).encode()).hexdigest()[:32]


def _read[Record: BaseModel](
    path: Path, kind: type[Record], check: Callable[[Record], None] | None = None
) -> Record | None:
    try:
        # A power cut can leave a file empty or full of zeros, despite the rename.
        if not (text := path.read_text("utf-8-sig")).strip("\0"):
            return None
        record = kind.model_validate_json(text)
        if check:
            check(record)
        return record
    except FileNotFoundError:
        return None
    except ValidationError as error:
        fault = error.errors()[0]
        raise DamagedWork(path, f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip()) from error
    except ValueError as error:
        raise DamagedWork(path, str(error)) from error
