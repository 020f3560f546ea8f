"""The rows that a run cannot use: a few are skipped and listed, and more of them stop it."""

from collections.abc import Iterable

from ..atomic import write_text
from ..terminal import printable
from .config import TrainConfig
from .notices import announce
from .rows import Unusable

SKIPPED_FILE = "skipped.txt"
ANNOUNCED = 10  # rows; the file has the rest


class SkippedRows:
    """Each counts once, in however many epochs it comes up."""

    def __init__(self, config: TrainConfig, count: int | None, earlier: Iterable[Unusable], is_writer: bool) -> None:
        self.share, self.count, self.is_writer = config.max_unusable, count, is_writer
        self.file, self.rows = config.output / SKIPPED_FILE, tuple(earlier)
        self._list(self.rows)

    def add(self, unusable: Iterable[Unusable], rows_read: int) -> None:
        """Raise if that makes too many. `rows_read` stands in for the size of a stream that does not state it."""
        if not (new := [row for row in dict.fromkeys(unusable) if row not in self.rows]):
            return
        rows, count = (*self.rows, *new), self.count or rows_read
        self._list(rows)
        if len(rows) > (max(1, self.share * count) if self.share else 0) or len(rows) == self.count:
            raise ValueError(
                f"{new[-1].message} That makes {len(rows):,} of {count:,} rows, and `max_unusable` is {self.share}. "
                f"Repair the rows in {self.file}, or raise it, and run the same command."
            )
        for row in rows[len(self.rows) : ANNOUNCED]:
            announce(f"{row.message} It is skipped.")
        self.rows = rows

    def sum_up(self) -> None:
        if self.rows:
            announce(f"Rows skipped as unusable: {len(self.rows):,}. {self.file} lists them.")

    def _list(self, rows: tuple[Unusable, ...]) -> None:
        if self.is_writer and rows:
            write_text(self.file, "".join(f"{printable(row.message)}\n" for row in rows))
        elif self.is_writer:
            self.file.unlink(missing_ok=True)
