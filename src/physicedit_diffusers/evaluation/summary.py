"""A scored run in figures: for the terminal, and for programs."""

from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ..terminal import printable
from .benchmarks import BENCHMARKS
from .run import Run
from .scores import Scores
from .tables import Row, tabulate


class Summary:
    def __init__(self, run: Run, scores: Scores) -> None:
        self.run, self.scores, order = run, scores, BENCHMARKS[run.setup.benchmark].order
        self.rows = {key: tabulate([each], run.cases, order, [scores.digests]) for key, each in scores.metrics.items()}

    def as_json(self) -> dict[str, Any]:
        metrics = {
            key: {
                **metric.model_dump(include={"title", "note", "failed"}),
                "groups": {
                    "/".join(row.groups) or "overall": {"cases": row.cases, **vars(row.estimates[0])}
                    for row in self.rows[key]
                },
            }
            for key, metric in self.scores.metrics.items()
        }
        return {"run": str(self.run.folder), "missing": self.scores.missing, "metrics": metrics}

    def tables(self) -> list[Table]:
        """One for each metric."""
        return [self._table(key, rows) for key, rows in self.rows.items()]

    def _table(self, key: str, rows: list[Row]) -> Table:
        metric = self.scores.metrics[key]
        numbers = (Column(_text(name), justify="right") for name in ("Cases", metric.title, "95% interval"))
        table = Table(Column(_text(self.run.name)), *numbers, box=box.SIMPLE_HEAD, min_width=72)
        table.caption, table.caption_justify = _text(metric.note), "left"
        if lacks := any(row.estimates[0].lacking for row in rows):
            table.add_column("Lacking", justify="right")
        for row in rows:
            (estimate,), form = row.estimates, f".{metric.decimals}f"
            interval = " to ".join(format(end, form) for end in estimate.interval or ())
            cells = [f"{row.cases:,}", f"{estimate.value:{form}}", interval, *[f"{estimate.lacking or ''}"] * lacks]
            table.add_row(_text("  " * len(row.groups) + row.name), *cells)
        return table


def _text(text: str) -> Text:
    """Neither rich's markup nor the terminal's codes."""
    return Text(printable(text))
