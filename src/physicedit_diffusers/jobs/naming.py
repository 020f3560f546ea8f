"""File names for results. Each follows from its job, and none from a row's place."""

import os
import re
import unicodedata
from pathlib import Path

from ..terminal import UNPRINTABLE

MAX_NAME_BYTES = 255
MAX_WORDS_LENGTH = 40
TAG_LENGTH = 6


def real(path: Path) -> Path:
    """Unlike `resolve`, this passes over a loop of links."""
    return Path(os.path.realpath(path))


def key_of(path: Path) -> str:
    """Equal for two paths that Windows or macOS would take for one."""
    return unicodedata.normalize("NFC", str(real(path))).casefold()


def below(home: Path, path: Path) -> Path:
    """`path` without the folders that it has in common with `home`."""
    path, home = (Path(os.path.normpath(each.absolute())) for each in (path, home))
    return path.relative_to(next((folder for folder in path.parents if home.is_relative_to(folder)), path.anchor))


def named(folder: Path, stem: str, *marks: str, suffix: str = ".png") -> Path:
    """`stem.mark.mark.png`, with the stem cut to what file systems take."""
    ending = "".join(f".{mark}" for mark in marks if mark) + suffix
    room = MAX_NAME_BYTES - len(ending.encode())
    return folder / (UNPRINTABLE.sub("_", stem).encode()[:room].decode(errors="ignore") + ending)


def marked(path: Path, *marks: str) -> Path:
    return named(path.parent, path.stem, *marks, suffix=path.suffix)


def as_words(text: str) -> str:
    return "-".join(re.findall(r"\w+", text)).encode()[:MAX_WORDS_LENGTH].decode(errors="ignore").rstrip("-")
