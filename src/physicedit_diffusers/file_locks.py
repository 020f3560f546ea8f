"""Locks between commands that write to the same output. The system releases one when its process ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .terminal import say


@contextmanager
def hold_lock(path: Path, waiting_message: str) -> Iterator[None]:
    """Hold the lock file `path`, and delete it afterwards. Another thread may leave the context."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(waiting_message)
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes the file on release instead
            path.unlink()
        lock.release()
