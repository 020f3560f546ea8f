"""Opening a dataset in the project's row schema."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from datasets import Dataset, DatasetBuilder, IterableDataset, SplitDict, SplitInfo, load_dataset, load_dataset_builder

from .pairs import pair_tables, read_pairs
from .schema import FEATURES, check_version


def splits_of(source: str | Path, config: str | None = None) -> list[str]:
    return list(pair_tables(Path(source)) or _builder(str(source), config).config.data_files or ())


def open_dataset(
    source: str | Path,
    split: str = "train",
    *,
    config: str | None = None,
    streaming: bool = False,
    columns: Iterable[str] = tuple(FEATURES),
) -> Dataset | IterableDataset:
    """Open one split of a folder or Hub dataset, which must have `columns` and a format that this release reads."""
    source, columns = str(source), list(columns)
    if split not in (splits := splits_of(source, config)):
        raise ValueError(f"{source} has no `{split}` split, only: {', '.join(splits)}.")
    if tables := pair_tables(Path(source)):
        pairs = read_pairs(tables[split], columns)
        _require(columns, pairs.column_names, source)
        pairs.info.splits = SplitDict({split: SplitInfo(split, num_examples=len(pairs))})
        return pairs.to_iterable_dataset() if streaming else pairs

    # A stream reads only the card and one footer, so faults show before a long download.
    builder = _builder(source, config)
    stream = builder.as_streaming_dataset(split)
    _require(columns, stream.column_names or list(next(iter(stream))), source)
    if streaming:
        return stream
    if not Path(source).is_dir():
        return load_dataset(source, config, split=split)
    # `datasets` keys its copy of a folder on the card, which a repair leaves as it is, row counts included.
    as_they_are = {"description": _state_of_files(builder), "verification_mode": "no_checks"}
    return load_dataset(source, builder.config.name, split=split, **as_they_are)


def _builder(source: str, config: str | None) -> DatasetBuilder:
    if Path(source, ".packing").is_dir() and not Path(source, "data").is_dir():
        raise ValueError(f"{source} is unfinished. Rerun the command that was writing it.")
    builder = load_dataset_builder(source, config)
    check_version(builder.config.version, source)
    return builder


def _require(columns: list[str], present: list[str], source: str) -> None:
    if missing := [column for column in columns if column not in present]:
        raise ValueError(
            f"{source} lacks the columns {', '.join(missing)}. "
            "`physicedit data convert` and `physicedit data build` write datasets that have them."
        )


def _state_of_files(builder: DatasetBuilder) -> str:
    files = [Path(name) for names in builder.config.data_files.values() for name in names]
    states = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]
