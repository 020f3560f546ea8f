"""A run: one folder with one model's results on one benchmark, and all that scoring them needs."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator, model_validator
from tqdm import tqdm

from ..atomic import write_text
from ..editing.defaults import GUIDANCE, STEPS
from ..editing.formats import refuse_newer
from ..settings import Settings
from .pixels import is_whole

FORMAT_VERSION = 3
THREADS = min(8, os.cpu_count() or 1)


class Setup(Settings):
    """Everything that decides a run's images. With no `checkpoint`, the model is the plain base."""

    benchmark: Literal["picabench", "kris", "rise", "imgedit", "gedit", "dataset"]
    data: str | None = None
    split: str | None = None
    prompt_level: Literal["superficial", "intermediate", "explicit"] | None = None
    wrong_instruction: bool = False
    wrong_features: bool = False
    base: str
    checkpoint: str | None = None
    weight_name: str | None = None
    reasoning: bool = True
    transition_queries: bool = True
    recurrent_queries: bool = False
    keep_detail: bool = False
    steps: int = Field(default=STEPS, ge=1)
    guidance: float = Field(default=GUIDANCE, ge=1, allow_inf_nan=False)
    seed: int = 42
    speed: Literal["exact", "int8", "fp8", "fast"] | None = None
    reuse: dict[str, int | float] = Field(default_factory=dict)
    critic: str | None = None
    attempts: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        is_open = values.get("benchmark") == "picabench" and not values.get("prompt_level")
        return values | {"prompt_level": "superficial"} if is_open else values

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        faults = {
            "the plain backbone has no transition queries": self.transition_queries and not self.checkpoint,
            "the plain backbone has no weight name": self.weight_name and not self.checkpoint,
            "recurrent queries need transition queries": self.recurrent_queries and not self.transition_queries,
            "wrong features need transition queries": self.wrong_features and not self.transition_queries,
            "only the `fast` preset takes settings for reuse": self.reuse and self.speed != "fast",
            "only picabench has prompt levels": self.prompt_level and self.benchmark != "picabench",
            "only a dataset has splits to choose from": self.split and self.benchmark != "dataset",
        }
        for fault, applies in faults.items():
            if applies:
                raise ValueError(fault)
        return self


class Manifest(BaseModel):
    version: int = FORMAT_VERSION
    setup: Setup
    weights: dict[str, str]
    """For the base and the checkpoint, a digest of the files that decide the output."""
    software: dict[str, str]

    @property
    def decisive(self) -> dict[str, Any]:
        """All that decides the images, but for the cases. Models and data may move, so their names are not in it."""
        settings = self.setup.model_dump(exclude={"data", "base", "checkpoint", "weight_name"})
        return settings | {"checkpoint": None} | self.weights


class Donor(BaseModel):
    """The case whose transition features another is given."""

    id: str
    instruction: str
    sources: list[str]


class Case(BaseModel):
    """One edit. Paths are relative to the run, and a copied input is named after its contents."""

    id: str
    groups: tuple[str, ...]
    """Its categories, from coarse to fine."""
    instruction: str
    image: str
    sources: list[str] = []
    target: str | None = None
    annotation: dict[str, Any] = {}
    """What the benchmark's scoring needs."""
    donor: Donor | None = None
    fault: str | None = None
    """Why its inputs could not be read."""


class Record(BaseModel):
    """How an image was made, or why it was not."""

    id: str
    seed: int
    reasoning: str | None = None
    seconds: float | None = None
    hardware: str | None = None
    form: str | None = None
    review: dict[str, Any] | None = None
    """What the run's critic found, as a `critic.Review`."""
    fault: str | None = None

    @field_validator("form")
    @classmethod
    def _without_settings(cls, form: str | None) -> str | None:
        """Earlier runs of `fast` on a small card noted what is now its default."""
        return form and form.removesuffix(", no reuse of the source")


class _Versioned(BaseModel):
    version: int = 1


CASES = TypeAdapter(list[Case])


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.resolve().name
        if not (path := folder / "run.json").is_file():
            raise ValueError(f"{folder} holds no run. `physicedit eval generate` writes one.")
        self.manifest = read_versioned(path, Manifest, FORMAT_VERSION)
        self.setup = self.manifest.setup

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        write_text(folder / "run.json", manifest.model_dump_json(indent=2))
        return cls(folder)

    @cached_property
    def cases(self) -> list[Case]:
        path = self.folder / "cases.json"
        return read_json(path, list[Case]) if path.exists() else []

    def set_cases(self, cases: list[Case]) -> None:
        write_text(self.folder / "cases.json", CASES.dump_json(cases, indent=1).decode())
        self.cases = cases

    def image(self, case: Case) -> Path | None:
        """The case's result, if it has been made and is whole."""
        return path if is_whole(path := self.folder / case.image) else None

    def image_digests(self) -> dict[str, str]:
        """By case id."""
        return for_each(self._digest_of, self.cases, "Reading")

    def record(self, case: Case) -> Record | None:
        try:
            return Record.model_validate_json(self._record_path(case.id).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write_record(self, record: Record) -> None:
        write_text(self._record_path(record.id), record.model_dump_json(indent=2))

    def _digest_of(self, case: Case) -> str | None:
        return digest(path.read_bytes()) if (path := self.image(case)) else None

    def _record_path(self, case_id: str) -> Path:
        return self.folder / "records" / f"{file_stem(case_id)}.json"


def for_each[Result](
    work: Callable[[Case], Result | None], cases: Sequence[Case], label: str | None
) -> dict[str, Result]:
    """By case id, the results that are not `None`. With a `label`, slow work shows its progress."""
    with ThreadPoolExecutor(THREADS) as pool:  # Pillow, numpy and hashlib let threads run side by side
        results = tqdm(pool.map(work, cases), label, len(cases), leave=False, unit="case", delay=2, disable=not label)
        return {case.id: result for result, case in zip(results, cases, strict=True) if result is not None}


def read_versioned[Model: BaseModel](path: Path, kind: type[Model], newest: int) -> Model:
    refuse_newer(path, read_json(path, _Versioned).version, newest)
    return read_json(path, kind)


def read_json(path: Path, kind: Any, content: bytes | None = None) -> Any:
    """A file's value as a `kind`, with an error that names the file. `content` stands in for a member of an archive."""
    try:
        return TypeAdapter(kind).validate_python(json.loads(path.read_bytes() if content is None else content))
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its top level"
        raise ValueError(f"{path} does not have the expected form, at {where}: {fault['msg']}") from error
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def file_stem(case_id: str) -> str:
    """A name that is safe and unique on any file system, whatever the id holds."""
    readable = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in case_id[:60])
    return f"{readable}-{digest(case_id.encode())[:10]}"
