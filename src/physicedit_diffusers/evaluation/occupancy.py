"""Who is generating in a run's folder. The system releases a lock when its process ends, however it ends."""

from pathlib import Path
from typing import Self
from uuid import uuid4

from filelock import FileLock, Timeout


class Occupancy:
    """While this is entered, the process counts as present from its call of `join` on."""

    def __init__(self, folder: Path, task: str) -> None:
        """`task` is a word that the processes of one launch share."""
        self._locks, self._task = folder / ".locks", task
        self._seat = FileLock(self._locks / f"{task}-{uuid4().hex}.seat")
        self.turn = FileLock(self._locks / "turn")
        """Held to read and change the run's settings or its list of cases, and for the methods below."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._seat.is_locked:
            self._seat.release()
            Path(self._seat.lock_file).unlink(missing_ok=True)

    def join(self) -> None:
        self._seat.acquire()

    def has_others(self) -> bool:
        return bool(self._other_seats())

    def has_other_tasks(self) -> bool:
        return any(not seat.name.startswith(self._task) for seat in self._other_seats())

    def _other_seats(self) -> list[Path]:
        taken = []
        for seat in set(self._locks.glob("*.seat")) - {Path(self._seat.lock_file)}:
            try:
                with FileLock(seat, blocking=False):
                    pass
            except Timeout:
                taken.append(seat)
            else:
                seat.unlink(missing_ok=True)
        return taken
