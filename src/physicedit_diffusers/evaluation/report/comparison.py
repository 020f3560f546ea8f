"""Runs side by side, on the cases that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from ...terminal import printable
from ..benchmarks import BENCHMARKS
from ..run import Case, Run
from ..scores import HEADLINES, Metric, Scores, kind_of
from ..tables import Estimate, Row, tabulate


@dataclass(frozen=True)
class Section:
    """One metric, for the runs that were scored with it in the same way."""

    kind: str
    by_run: dict[str, Metric]
    rows: list[Row]

    @property
    def metric(self) -> Metric:
        return next(iter(self.by_run.values()))

    @property
    def judges_edits(self) -> bool:
        return self.kind in HEADLINES

    @property
    def sign(self) -> int:
        """Times a figure, more is better."""
        return -1 if self.metric.lower_is_better else 1

    def difference(self, row: Row, run: str, reference: str) -> Estimate:
        return row.differences[list(permutations(self.by_run, 2)).index((run, reference))]

    def is_beyond_chance(self, row: Row, difference: Estimate) -> bool:
        """Among a dozen categories, one interval often excludes zero by chance. So theirs must do it by a margin."""
        return difference.holds_among(len(self.rows) - 1 if row.groups else 1)


class Comparison:
    def __init__(self, runs: Sequence[Run]) -> None:
        if len({run.folder.resolve() for run in runs}) < len(runs):
            raise ValueError("A run is named twice.")
        if len(names := {run.setup.benchmark for run in runs}) > 1:
            raise ValueError(f"A report covers one benchmark, but these runs are of {' and '.join(sorted(names))}.")
        self.benchmark = BENCHMARKS[runs[0].setup.benchmark]
        self.runs = dict(zip(short_names([run.folder.resolve() for run in runs]), runs, strict=True))
        self.versions = self._shared_cases()
        self.scores = {name: Scores.load(run) for name, run in self.runs.items()}
        self.cases = [next(iter(versions.values())) for versions in self.versions.values()]
        self.sections = self._sections()

    @property
    def headline(self) -> Section | None:
        return next((section for section in self.sections if section.judges_edits), None)

    def identical(self, first: str, second: str) -> int:
        """In how many of the shared cases two runs have the very same image."""
        ours, theirs = self.scores[first].digests, self.scores[second].digests
        return sum(case_id in ours and ours[case_id] == theirs.get(case_id) for case_id in self.versions)

    def _shared_cases(self) -> dict[str, dict[str, Case]]:
        """By id, each run's version of a case. Only their instructions may differ."""
        found: dict[str, dict[str, Case]] = {}
        for name, run in self.runs.items():
            for case in run.cases:
                found.setdefault(case.id, {})[name] = case
        shared = {case_id: versions for case_id, versions in found.items() if len(versions) == len(self.runs)}
        if not shared:
            raise ValueError("These runs have no case in common.")
        for case_id, versions in shared.items():
            if len({(*case.sources, case.target) for case in versions.values() if not case.fault}) > 1:
                raise ValueError(f"These runs had different pictures for the case {case_id}, so they do not compare.")
        return shared

    def _sections(self) -> list[Section]:
        """Those that judge the edits come first, and among them those with the most runs."""
        alike: dict[tuple[str, str], dict[str, Metric]] = {}
        for name, scores in self.scores.items():
            for key, metric in scores.metrics.items():
                alike.setdefault((kind_of(key), metric.basis), {})[name] = metric
        sections = [Section(kind, by_run, self._rows(by_run)) for (kind, _), by_run in alike.items()]
        return sorted((each for each in sections if each.rows), key=lambda s: (not s.judges_edits, -len(s.by_run)))

    def _rows(self, by_run: dict[str, Metric]) -> list[Row]:
        digests, pairs = [self.scores[name].digests for name in by_run], list(permutations(range(len(by_run)), 2))
        return tabulate(list(by_run.values()), self.cases, self.benchmark.order, digests, pairs)


def short_names(folders: list[Path]) -> list[str]:
    """Pages get shared, so each folder is named by no more of its path than tells it from the others."""

    def name(folder: Path) -> str:
        for length in range(1, len(folder.parts)):
            if sum(other.parts[-length:] == folder.parts[-length:] for other in folders) == 1:
                return "/".join(folder.parts[-length:])
        return folder.name

    return [printable(name(folder)) for folder in folders]
