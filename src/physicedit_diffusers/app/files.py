"""The private folder for visitors' files, which keeps them for a limited time and up to a limited size."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir, mkdtemp

PREFIX = "physicedit-app-"
LIFETIME = 3600  # seconds
CAPACITY = 5 * 10**9  # bytes
MAX_UPLOAD = 40 * 2**20
LEAST_SIZE = 2**18  # that a file counts as, which limits their number too
# Its input closes when the server ends, in whatever way.
JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


class NoRoomError(ValueError):
    """The request is sound, and may work later."""


@dataclass
class Folder:
    """All that lies in it expires, whoever wrote it: Gradio puts its uploads here, whole or cut."""

    path: Path
    lifetime: float = LIFETIME
    capacity: int = CAPACITY

    def used(self) -> int:
        total = 0
        for parent, _, names in os.walk(self.path):
            for name in names:
                with suppress(FileNotFoundError):
                    total += max(Path(parent, name).stat().st_size, LEAST_SIZE)
        return total

    def refuse_if_full(self) -> None:
        if self.used() >= self.capacity or shutil.disk_usage(self.path).free < MAX_UPLOAD:
            raise NoRoomError("The server has no room for more pictures. Delete some edits, or try again later.")

    def sweep(self, in_use: Collection[Path]) -> None:
        self.path.mkdir(0o700, exist_ok=True)
        self.path.touch()  # which tells other servers that this one lives
        for path in self.path.iterdir():
            if path not in in_use and _age(path) > self.lifetime:
                delete(path)


@contextmanager
def private_folder() -> Iterator[Folder]:
    """A process of its own deletes it, so that it also goes when the server is killed or its terminal is closed."""
    for left_by_a_power_cut in Path(gettempdir()).glob(f"{PREFIX}*"):
        if _age(left_by_a_power_cut) > LIFETIME:
            shutil.rmtree(left_by_a_power_cut, ignore_errors=True)
    path = Path(mkdtemp(prefix=PREFIX)).resolve()
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-c", JANITOR, path], stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        yield Folder(path)
    finally:
        janitor.kill()  # ZeroGPU's worker may hold its input open
        janitor.communicate()
        delete(path)


def delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _age(path: Path) -> float:
    try:
        return time.time() - path.lstat().st_mtime
    except FileNotFoundError:
        return 0
