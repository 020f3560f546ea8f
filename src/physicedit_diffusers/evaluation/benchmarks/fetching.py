"""Getting at a benchmark's files, on disk or on the Hub."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from tarfile import TarError
from threading import Lock
from typing import Any
from zipfile import BadZipFile


def fetch_folder(data: str, patterns: list[str]) -> Path:
    """`data` itself if it is a folder, or a Hub dataset's files that match `patterns`."""
    if Path(data).is_dir():
        return Path(data)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(data, repo_type="dataset", allow_patterns=patterns))


def inside(path: str) -> str:
    """Refuse a path from an annotation that would lead out of its folder."""
    if PurePosixPath(path).is_absolute() or ".." in re.split(r"[/\\]", path) or ":" in path[:2]:
        raise ValueError(f"The path {path!r} leads out of its folder.")
    return path


def open_files(root: Path) -> Callable[[str], bytes]:
    """What reads a file under `root`, which is a folder, a zip file or a tar file. Threads may share it."""
    if root.is_dir():
        return lambda path: (root / inside(path)).read_bytes()
    import fsspec

    try:
        archive, lock = fsspec.filesystem(root.suffix[1:], fo=root.open("rb")), Lock()
    except (BadZipFile, TarError) as error:
        raise ValueError(f"{root} is damaged or cut short ({error}). Fetch it again.") from error

    def read(path: str) -> bytes:
        with lock:
            if not archive.isfile(path):
                raise FileNotFoundError(f"{root} holds no {path}")
            return archive.cat_file(path)

    return read


class Table:
    """A `datasets` split, whose pictures are read only when asked for and are never encoded anew."""

    def __init__(self, dataset: Any, origin: str) -> None:
        self._dataset, self._origin = dataset, origin
        self._cells = dataset.with_format("arrow")

    @classmethod
    def load(cls, data: str, split: str) -> "Table":
        from datasets import load_dataset, load_from_disk

        is_saved = Path(data, "state.json").is_file()  # the form of `save_to_disk`, which `load_dataset` refuses
        return cls(load_from_disk(data) if is_saved else load_dataset(data, split=split), data)

    def rows(self, columns: Sequence[str]) -> list[dict[str, Any]]:
        self._require(columns)
        return self._dataset.select_columns(list(columns)).to_list()

    def has_picture(self, column: str) -> list[bool]:
        self._require([column])
        return self._dataset.data.column(column).is_valid().to_pylist()

    def picture(self, row: int, column: str) -> bytes:
        self._require([column])
        if not (cell := self._cells[row][column][0].as_py()):
            raise ValueError(f"its `{column}` is empty")
        return cell["bytes"] or Path(cell["path"]).read_bytes()

    def _require(self, columns: Sequence[str]) -> None:
        if missing := [column for column in columns if column not in self._dataset.column_names]:
            raise ValueError(f"{self._origin} lacks this benchmark's columns {', '.join(missing)}.")
