"""A folder of pictures before and after, with a table that lists them."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from datasets import Dataset, Features

from ..tables import TABLE_SUFFIXES, as_path, read_rows
from .schema import FEATURES, REASONING_COLUMNS

# The columns of the schema that a table may give, and what it may call them. Of several names the first counts.
NAMES = {
    "source_image": ("source_image_file_name", "source_image", "source", "before"),
    "target_image": ("target_image_file_name", "target_image", "target", "after"),
    "instruction": ("instruction", "prompt"),
    "keyframes": ("keyframes_file_names", "keyframes"),
    "middle_transition_prompt": ("middle_transition_prompt", "reasoning"),
    **{column: (column,) for column in ("final_state_prompt", "id", "domain", "transition")},
}
NEEDED = ("source_image", "target_image", "instruction")
LABELS = {"id", "domain", "transition"}
SPLIT_OF_FOLDER = {"train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val"), "validation")


def pair_tables(folder: Path) -> dict[str, Path]:
    """Each split's table: the folder's own, or one in each of `train/`, `validation/` and `test/`."""
    if not folder.is_dir() or any(folder.glob("data/images/*/*.parquet")):
        return {}
    places = {"": "train"} | SPLIT_OF_FOLDER
    tables: dict[str, Path] = {}
    for place, split in places.items():
        for table in filter(Path.is_file, (folder / place / f"metadata{suffix}" for suffix in TABLE_SUFFIXES)):
            if tables.setdefault(split, table) != table:
                raise ValueError(f"Both {tables[split]} and {table} list the `{split}` split. Keep one of them.")
    return tables


def read_pairs(table: Path, wanted: Collection[str]) -> Dataset:
    """The table's rows, whose pictures stay in their files. Labels in `wanted` are made up where a row has none."""
    folder = table.parent.resolve()
    rows = [_pair(folder, where, cells) for where, cells in read_rows(table, NAMES["instruction"])]
    if not rows:
        raise ValueError(f"{table} lists no pairs.")
    columns = {column for row in rows for column in row}
    if missing := [column for column in NEEDED if column not in columns]:
        raise ValueError(f"{table} needs a column named {' or '.join(NAMES[missing[0]])}.")
    if not any(Path(row["source_image"]).is_file() for row in rows if "source_image" in row):
        raise ValueError(f"None of the source pictures in {table} exists. Their names count from the table's folder.")
    if labels := LABELS & set(wanted):
        _label(rows, folder)
    columns |= labels | (set() if columns.isdisjoint(REASONING_COLUMNS) else set(REASONING_COLUMNS))
    features = Features({column: FEATURES[column] for column in FEATURES if column in columns})
    empty = {"instruction": ""}
    return Dataset.from_dict({name: [row.get(name, empty.get(name)) for row in rows] for name in features}, features)


def _pair(folder: Path, where: str, cells: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    cells = {name.replace(" ", "_"): cell for name, cell in cells.items()}
    for column, names in NAMES.items():
        cell = next((cells[name] for name in names if name in cells), None)
        if cell is None:
            continue
        if column == "keyframes":
            if not isinstance(cell, list):
                raise ValueError(f"{where}: `keyframes` must be a list of names, which takes a metadata.jsonl.")
            row[column] = [_picture(folder, where, name) for name in cell]
        else:
            row[column] = _picture(folder, where, cell) if column.endswith("_image") else str(cell)
    return row


def _picture(folder: Path, where: str, name: object) -> str:
    """A table from elsewhere must not pull other files of this machine into a model or a report."""
    path = Path(os.path.normpath(folder / as_path(str(name))))
    if not path.is_relative_to(folder):
        raise ValueError(f"{where}: {name} lies outside the table's folder. Copy or link it into {folder}.")
    return str(path)


def _label(rows: list[dict[str, Any]], folder: Path) -> None:
    """A pair is named after its target, so that it keeps its name when other rows come and go."""
    uses: Counter[str] = Counter()
    for row in rows:
        name = Path(row["target_image"]).relative_to(folder).as_posix() if "target_image" in row else "no target"
        uses[name] += 1
        row.setdefault("id", name if uses[name] == 1 else f"{name} ({uses[name]})")
        row.setdefault("domain", "pairs")
        row.setdefault("transition", "")
