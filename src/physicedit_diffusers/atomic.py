"""Writes that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a hidden sibling path to write a file or a new folder at, and rename it to `destination` on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".{uuid4().hex}.partial")
    try:
        yield draft
        draft.replace(destination)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # It would name the draft, or no file at all.
            raise OSError(error.errno, os.strerror(error.errno), str(destination)) from error
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def write_text(destination: Path, text: str) -> None:
    with atomic_path(destination) as draft:
        draft.write_text(text, encoding="utf-8")


def rename_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Rename each source to its target, in order, and undo them all if the disk refuses one."""
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            target.rename(source)
        raise


@contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """`atomic_path` for a folder that must replace nothing."""
    refuse_occupied(destination)
    with atomic_path(destination.resolve()) as draft:
        yield draft


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is no empty folder. Choose another, or remove it.")
