"""What each benchmark provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..run import Case, Run, Setup
from ..scales import Judgements, Scale
from ..scores import Metric

Load = Callable[[], bytes]

BOX_SIDE = 1024


@dataclass(frozen=True)
class Entry:
    """A case as its benchmark lists it, with the means to fetch its pictures."""

    case: Case
    sources: Sequence[Load]
    target: Load | None = None
    copies: Mapping[str, Load] = field(default_factory=dict)
    """Pictures that the official scorer expects in the run's folder, by path."""
    donor: "Entry | None" = None


class Question(NamedTuple):
    """What a benchmark asks of one case's result."""

    text: str
    answer: str
    box: dict[str, float] | None
    """Where to look, in pixels at a long side of `BOX_SIDE`."""


class Benchmark(ABC):
    title: str
    default_data: str | None = None
    size: int | None = None
    """How many cases the published figures cover."""
    order: Sequence[str] = ()
    """Its groups, as the paper orders them."""
    official_scale: Scale
    """For a benchmark that has `read_official`."""
    why_no_scores = "Its official scorer prints its own totals, and `physicedit eval report` shows the images."

    def complete(self, setup: Setup, data: str) -> Setup:
        """Fill in the settings whose defaults depend on the data."""
        return setup

    @abstractmethod
    def read(self, data: str, setup: Setup) -> list[Entry]:
        """All cases in a folder or a Hub dataset."""

    def write_index(self, run: Run) -> None:  # noqa: B027
        """Write the list of results, if the official scorer reads one."""

    def questions(self, case: Case) -> list[Question]:
        return []

    def read_official(self, run: Run) -> Judgements:
        """What the official scorer has written into the run's folder, if it has run."""
        return {}

    def measure(self, run: Run) -> dict[str, Metric]:
        """The metrics that follow from the pictures alone, the headline first."""
        return {}
