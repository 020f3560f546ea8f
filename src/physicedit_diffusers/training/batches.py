"""From rows to batches of one shape, prepared by threads while the step before runs."""

import io
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from PIL import Image

from ..editing.defaults import MAX_SEQUENCE_LENGTH
from .cache import FeatureCache, read_entry
from .config import TrainConfig
from .features import Features, FrozenEncoders, Pictures
from .rows import Position, Row, Unusable


@dataclass
class Sample:
    index: int  # among all samples of the run; with the seed, it decides the noise and the timestep
    ids: list[int]
    features: Features


@dataclass
class LoadedRow:
    """As far as a row gets without the device."""

    ids: list[int]
    content: Features | Pictures
    cache_entry: Path | None


StepRows = list[LoadedRow | Unusable]


class Batcher:
    def __init__(self, encoders: FrozenEncoders, config: TrainConfig) -> None:
        self.encoders, self.config = encoders, config
        self.cache = FeatureCache(config.cache, encoders.identity()) if config.cache else None

    def load_ahead(
        self, shares: Iterator[tuple[list[Row], Position]]
    ) -> Generator[tuple[StepRows, Position], None, None]:
        """Load the rows of each step while the caller works on the one before."""
        with ThreadPoolExecutor(self.config.workers) as workers, ThreadPoolExecutor(1) as reader:

            def load_step() -> tuple[StepRows, Position]:
                rows, position = next(shares)
                return list(workers.map(self.load, rows)), position

            pending = reader.submit(load_step)
            while True:
                step, pending = pending.result(), reader.submit(load_step)
                yield step

    def load(self, row: Row) -> LoadedRow | Unusable:
        try:
            files = row.files()
            entry = self.cache.entry(files) if self.cache else None
            content = (entry and read_entry(entry)) or self.encoders.prepare(files)
            lengths = content.sight.lengths if isinstance(content, Pictures) else [len(content["sight"])]
            layout = self.encoders.encoder.layout
            ids = layout.condition(lengths, row.instruction, row.reasoning, self.config.num_queries)
            if len(ids) - layout.prefix_length > MAX_SEQUENCE_LENGTH:
                raise ValueError(f"its instruction and reasoning pass the limit of {MAX_SEQUENCE_LENGTH:,} tokens.")
        except (ValueError, OSError) as error:
            return Unusable(f"{row.name} cannot be used: {str(error).removesuffix('.')}.", row.number)
        return LoadedRow(ids, content, entry)

    def batches(self, rows: StepRows, first_index: int) -> list[list[Sample]]:
        """Run the frozen encoders where the cache had nothing, and bucket the samples by shape."""
        buckets: dict[tuple[int, ...], list[Sample]] = defaultdict(list)
        for index, row in enumerate(rows, start=first_index):
            if isinstance(row, Unusable):
                continue
            features = row.content
            if isinstance(features, Pictures):
                features = self.encoders.encode(features)
                if self.cache and row.cache_entry:
                    self.cache.write(row.cache_entry, features)
            buckets[tuple(chain(*features["grids"].tolist()))].append(Sample(index, row.ids, features))
        size = self.config.batch_size
        return [bucket[start : start + size] for bucket in buckets.values() for start in range(0, len(bucket), size)]

    def blank(self) -> list[Sample]:
        """A batch for a process that must take part in a pass and has nothing to learn from."""
        Image.new("RGB", (64, 64)).save(file := io.BytesIO(), "PNG")
        images = [{"bytes": file.getvalue()}] * (2 + self.config.teacher.keyframes * bool(self.config.num_queries))
        return self.batches([self.load(Row("Wait", "", images, "blank"))], first_index=0)[0]
