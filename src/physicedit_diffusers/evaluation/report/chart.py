"""The rows and the axis of a metric's chart. The page draws it, so that it fits any width and follows dark mode."""

import math

from ..tables import Row
from .comparison import Section
from .paper import Published

MAX_ROWS = 30
MAX_STEPS = 6


class Chart:
    def __init__(self, section: Section, published: Published | None) -> None:
        """Where there are many groups, it shows the coarse ones."""
        rows = section.rows if len(section.rows) <= MAX_ROWS else [row for row in section.rows if len(row.groups) < 2]
        self.rows = rows[:MAX_ROWS]
        self._published = published.figures if published else {}
        values = [value for row in self.rows for value in self.papers_figures(row)]
        values += [end for row in self.rows for each in row.estimates for end in (each.value, *(each.interval or ()))]
        self.ticks = round_ticks(min(values), max(values))

    def papers_figures(self, row: Row) -> tuple[float, ...]:
        return self._published.get(row.name, ())

    def place(self, value: float) -> str:
        return f"{(value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2%}"


def round_ticks(low: float, high: float) -> list[float]:
    """At least two round numbers, evenly spaced, from below `low` to above `high`."""
    span = max(high - low, abs(high) / 100, 0.001)
    unit = 10 ** math.floor(math.log10(span / MAX_STEPS))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if span / (unit * factor) <= MAX_STEPS - 1)
    first = math.floor(low / step)
    return [round(step * number, 10) for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
