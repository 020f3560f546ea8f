"""What a run says of itself: each job as it starts, the time left, and at the end what needs attention."""

import time
from collections import Counter
from dataclasses import dataclass, field

from tqdm import tqdm

from ..terminal import say
from .tasks import Task


@dataclass
class Progress:
    total: int
    prefix: str = ""  # names the process, where there are several
    outcomes: dict[Task, str] = field(default_factory=dict)
    remarks: dict[Task, str] = field(default_factory=dict)
    _starts: list[float] = field(default_factory=list)

    def start(self, task: Task, number: int) -> None:
        """`number` counts the jobs that were finished before, too."""
        self._starts.append(time.monotonic())
        count = f"{number}/{self.total}"
        first = 1 if len(self._starts) > 2 else 0  # the very first job may include compiling
        if timed := len(self._starts) - 1 - first:
            left = (self._starts[-1] - self._starts[first]) / timed * (self.total - number + 1)
            count += f", {tqdm.format_interval(left)} left"
        say(f"{self.prefix}{f'[{count}] ' if self.total > 1 else ''}{task.job.image}: {task.job.instruction}")

    def fail(self, task: Task, error: BaseException) -> None:
        is_expected = isinstance(error, ValueError | OSError | FloatingPointError | MemoryError) and str(error)
        self.note(task, "failed", str(error) if is_expected else repr(error))
        say(f"{self.prefix}Error: {self.remarks[task]}")

    def note(self, task: Task, outcome: str, remark: str = "") -> None:
        self.outcomes[task] = outcome
        if remark:
            is_named = remark.startswith(f"{task.job.image} ")
            self.remarks[task] = remark if is_named else f"{task.job.image}: {remark}"

    def finish(self) -> bool:
        """Whether nothing is left for a rerun."""
        counts = Counter(self.outcomes.values())
        if self.total > 1 or counts["already finished"]:
            kinds = ["edited", "already finished", *(["unchecked"] if counts["unchecked"] else []), "failed"]
            lines = [f"  {self.outcomes.get(task, 'stopped')}: {remark}" for task, remark in self.remarks.items()]
            say("\n".join([self.prefix + ", ".join(f"{counts[kind]} {kind}" for kind in kinds) + ".", *lines]))
        return not (counts["failed"] or counts["unchecked"])
