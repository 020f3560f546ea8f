"""Tables as people save them: CSV with commas, semicolons or tabs, and JSON Lines."""

import csv
import io
import json
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
Rows = Iterator[tuple[str, dict[str, Any]]]


def read_rows(path: Path, header: str | Collection[str]) -> Rows:
    """For each row that is not empty: where it stands, and its filled cells, trimmed, by lower-case column.

    A CSV file's header is its first line with a column named `header`, or with one of several such names.
    Titles above it are skipped.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error
    marks = [header] if isinstance(header, str) else list(header)
    for where, values in _json_rows(path, text) if path.suffix.lower() == ".jsonl" else _csv_rows(path, text, marks):
        cells = {name.strip().lower(): cell.strip() if isinstance(cell, str) else cell for name, cell in values.items()}
        if filled := {name: cell for name, cell in cells.items() if cell not in (None, "")}:
            yield where, filled


def as_path(cell: str) -> Path:
    """A table written on Windows has backslashes."""
    return Path(PureWindowsPath(cell).as_posix())


def _json_rows(path: Path, text: str) -> Rows:
    for number, line in enumerate(text.split("\n"), start=1):
        where = f"{path}, line {number}"
        try:
            values = json.loads(line.strip() or "{}")
        except json.JSONDecodeError as error:
            raise ValueError(f"{where} is not JSON: {error.msg}.") from error
        if not isinstance(values, dict):
            raise ValueError(f'{where} must be an object such as {{"column": "value"}}.')
        yield where, values


def _csv_rows(path: Path, text: str, marks: list[str]) -> Rows:
    lines = io.StringIO(text).readlines()
    choices = ((start, delimiter) for start in range(len(lines)) for delimiter in ",;\t")
    found = next((choice for choice in choices if set(marks) & set(_names(lines[choice[0]], choice[1]))), None)
    if found is None:
        raise ValueError(f"{path} needs a header line that names its `{marks[0]}` column.")
    start, delimiter = found
    names = _names(lines[start], delimiter)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"{path} has two `{repeated[0]}` columns.")
    width = 1 + max(place for place, name in enumerate(names) if name)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            where = f"{path}, line {start + 1 + reader.line_num}"
            if any(cell.strip() for cell in cells[width:]):
                raise ValueError(f"{where} has more cells than the header. Put quotes around text with `{delimiter}`.")
            if [cell.strip().lower() for cell in cells] != names:  # joined tables repeat their header
                yield where, {name: cell for name, cell in zip(names, cells, strict=False) if name}  # not pandas' index
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + 1 + reader.line_num} has a stray quote or cell: {error}.") from error


def _names(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
    return [name.strip().lower() for name in cells]
