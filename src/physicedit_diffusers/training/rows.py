"""A dataset as an endless, seeded sequence of rows that can start anywhere."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets.utils.file_utils import xopen

from ..data.loading import open_dataset
from ..data.schema import REASONING_COLUMNS
from .config import TrainConfig

SHUFFLE_BUFFER = 1000
SPREAD = 32  # rows that stand for a dataset


class Position(NamedTuple):
    epoch: int = 0
    offset: int = 0


class Unusable(NamedTuple):
    """What stands in for a row that cannot be loaded."""

    message: str
    number: int | None


@dataclass
class Row:
    instruction: str
    reasoning: str
    images: list[dict[str, Any]]  # undecoded: the source, the target, then any keyframes
    id: str | None = None
    number: int | None = None  # in its split; a stream's rows have none

    @property
    def name(self) -> str:
        """The same in every epoch."""
        if self.id is not None:
            return f"Row {self.id}"
        place = f"{self.fingerprint()} of the stream" if self.number is None else self.number
        target = self.images[1] and self.images[1]["path"]
        return f"Row {place} ({Path(target).name})" if target else f"Row {place}"

    def fingerprint(self) -> str:
        """Of the instruction, the source and the target."""
        digest = hashlib.sha256(self.instruction.encode())
        for image in filter(None, self.images[:2]):
            with suppress(OSError):
                digest.update(_read(image))
        return digest.hexdigest()[:12]

    def files(self) -> list[bytes]:
        if not all(self.images):
            raise ValueError("one of its images is missing.")
        return list(map(_read, self.images))


class Rows:
    def __init__(self, config: TrainConfig, split: str, streaming: bool) -> None:
        self.seed, self.streaming = config.seed, streaming
        columns = ["instruction", "source_image", "target_image"]
        extras = {
            "`num_queries: 0`": ["keyframes"] if config.num_queries else [],
            "`reasoning: false`": REASONING_COLUMNS if config.reasoning else [],
        }
        present = _columns(open_dataset(config.dataset, split, streaming=True, columns=columns))
        for remedy, needed in extras.items():
            if missing := [column for column in needed if column not in present]:
                raise ValueError(f"{config.dataset} has no `{missing[0]}` column. To train without, set {remedy}.")
            columns += needed
        dataset = open_dataset(config.dataset, split, streaming=streaming, columns=columns)
        stated = (dataset.info.splits or {}).get(split)
        self.count: int | None = (stated and stated.num_examples) or None if streaming else len(dataset)
        dataset = dataset.select_columns(columns + ["id"] * ("id" in present))
        self.dataset = dataset.decode(False) if streaming else dataset.with_format("arrow")

    def at(self, numbers: Sequence[int]) -> list[Row]:
        return list(map(_row, self.dataset[numbers].to_pylist(), numbers))

    def first(self, count: int) -> list[Row]:
        """Of a stream."""
        return list(map(_row, itertools.islice(self.dataset, count)))

    def spread(self) -> list[Row]:
        """A few rows from all over the dataset, or from the start of a stream. Always the same ones."""
        if self.streaming:
            return self.first(SPREAD)
        count = len(self.dataset)
        return self.at(np.linspace(0, count - 1, min(SPREAD, count), dtype=int).tolist())

    def identity(self, earlier: str | None = None) -> str:
        """Changes when rows are added, removed or reordered, but not when one is repaired."""
        # Whether a stream knows its length can depend on what `datasets` has cached, and that is no change.
        if earlier and self.streaming and (self.count is None or earlier.startswith("None")):
            return earlier
        has_ids = not self.streaming and "id" in self.dataset.column_names
        digest = hashlib.sha256(repr(self.dataset["id"].to_pylist() if has_ids else None).encode())
        return f"{self.count} rows ({digest.hexdigest()[:8]})"

    def shares(self, start: Position, size: int, share: slice) -> Iterator[tuple[list[Row], Position]]:
        """Of each run of `size` rows from `start` on, one process's share and the position after the run."""
        entries = self._entries(start)
        while True:
            chosen, positions = zip(*itertools.islice(entries, size), strict=True)
            own = chosen[share]
            if self.streaming:
                yield list(map(_row, own)), positions[-1]
            else:
                yield self.at(own), positions[-1]

    def _entries(self, start: Position) -> Iterator[tuple[Any, Position]]:
        """Row numbers or, from a stream, rows; each with the position after it."""
        for epoch in itertools.count(start.epoch):
            generator = np.random.default_rng([self.seed, epoch])
            if self.streaming:
                order = self.dataset.shuffle(generator=generator, buffer_size=SHUFFLE_BUFFER, max_buffer_input_shards=1)
            else:
                order = generator.permutation(len(self.dataset)).tolist()
            offset = 0
            for offset, entry in enumerate(order, start=1):
                if Position(epoch, offset) > start:
                    yield entry, Position(epoch, offset)
            if not offset:
                raise ValueError("The dataset has no rows.")


def _columns(stream: Any) -> list[str]:
    return stream.column_names or list(next(iter(stream)))


def _row(values: dict[str, Any], number: int | None = None) -> Row:
    reasoning = " ".join(filter(None, ((values.get(column) or "").strip() for column in REASONING_COLUMNS)))
    images = [values["source_image"], values["target_image"], *(values.get("keyframes") or [])]
    return Row(values["instruction"] or "", reasoning, images, values.get("id"), number)


def _read(image: dict[str, Any]) -> bytes:
    if image["bytes"] is not None:
        return image["bytes"]
    with xopen(image["path"], "rb") as file:
        return file.read()
